#include "braid/write/late_indexes.hpp"

#include "braid/pg/catalog.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/sql.hpp"
#include "braid/pg/subtransaction.hpp"
#include "braid/pg/unsafe/shared_session.hpp"
#include "braid/settings.hpp"
#include "braid/write/index_errors.hpp"

namespace braid::write::late_indexes {
namespace {

// Below this, making a new file costs more than adding the entries one by one.
constexpr BlockNumber kLeastPagesToRebuild = 16;
constexpr BlockNumber kForcedLeastPages = 4;

struct LateIndex {
    Oid table;
    Oid index;
};

// A build cannot defer a conflict. An open index may be in a scan. GiST would be built by sorting, into another shape,
// on which searches and SERIALIZABLE's page locks behave differently.
bool can_wait(Relation index) {
    const FormData_pg_index* form = index->rd_index;
    return index->rd_refcnt == 1 && index->rd_rel->relam != GIST_AM_OID && form->indisvalid && form->indimmediate &&
           !form->indisexclusion && RelationGetIndexExpressions(index) == NIL &&
           RelationGetIndexPredicate(index) == NIL;
}

// Calls `use(table, index)`. A stock load does not scan its table, so the statistics do not count this one's scans.
template <typename Use>
void with_uncounted_scans(const LateIndex& late, Use use) {
    MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "braid index build", ALLOCSET_DEFAULT_SIZES);
    pg::in_context(scratch, [&] {
        // Whether a relation counts is settled each time that it is opened.
        pg::with_settings({{"track_counts", "off"}}, [&] {
            Relation table = table_open(late.table, NoLock);
            Relation index = index_open(late.index, AccessExclusiveLock);
            use(table, index);
            index_close(index, NoLock);
            table_close(table, NoLock);
            return true;
        });
        table_close(table_open(late.table, NoLock), NoLock);
    });
    MemoryContextDelete(scratch);
}

// This follows index_build(), but runs as the user who loads, as stock's index inserts do. Nor does it store the
// table's size in the catalog, which no rollback would take back. The file is new, so a rollback brings the old one
// back whole.
void rebuild(const LateIndex& late) {
    Relation renewed = index_open(late.index, AccessExclusiveLock);
    pg::give_new_file(renewed);
    index_close(renewed, NoLock);

    with_uncounted_scans(late, [&](Relation table, Relation index) {
        IndexInfo* info = BuildIndexInfo(index);
        info->ii_ParallelWorkers =
            pg::can_build_in_parallel(index) ? plan_create_index_workers(late.table, late.index) : 0;
        pg::SharedSession session;
        session.begin();
        index->rd_indam->ambuild(table, index, info);
        session.end();
        if (index->rd_rel->relpersistence == RELPERSISTENCE_UNLOGGED) {
            pg::create_empty_init_fork(index);
        }
    });
}

// A function that the load ran may have stored rows too, and those have their entries.
bool is_from_load(HeapTupleHeader row, CommandId command) {
    return HeapTupleHeaderXminFrozen(row) || (TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetRawXmin(row)) &&
                                              HeapTupleHeaderGetCmin(row) == command);
}

void add_entries(const LateIndex& late, SharedLoad* load) {
    with_uncounted_scans(late, [&](Relation table, Relation index) {
        IndexInfo* info = BuildIndexInfo(index);
        info->ii_Context = CurrentMemoryContext;
        TupleTableSlot* row = table_slot_create(table, nullptr);
        TableScanDesc scan = table_beginscan_strat(table, SnapshotAny, 0, nullptr, true, false);
        MemoryContext scratch =
            AllocSetContextCreate(CurrentMemoryContext, "braid index entry", ALLOCSET_DEFAULT_SIZES);
        with_index_errors_on_right_line(load, table, &row->tts_tid, [&] {
            while (table_scan_getnextslot(scan, ForwardScanDirection, row)) {
                CHECK_FOR_INTERRUPTS();
                if (!is_from_load(ExecFetchSlotHeapTuple(row, false, nullptr)->t_data, load->spec.command)) {
                    continue;
                }
                pg::in_context(scratch, [&] {
                    std::array<Datum, INDEX_MAX_KEYS> values;
                    std::array<bool, INDEX_MAX_KEYS> nulls;
                    FormIndexDatum(info, row, nullptr, values.data(), nulls.data());
                    index_insert(index, values.data(), nulls.data(), &row->tts_tid, table,
                                 info->ii_Unique ? UNIQUE_CHECK_YES : UNIQUE_CHECK_NO, false, info);
                });
                MemoryContextReset(scratch);
            }
        });
        table_endscan(scan);
        ExecDropSingleTupleTableSlot(row);
        pg::finish_index_inserts(index, info);
    });
}

// A build can fail where stock does not, for lack of temporary space or of workers, and words a duplicate differently.
// Then the entries go in as on stock, which settles the matter. Returns the indexes that still need theirs, with the
// one that failed first.
List* try_to_rebuild(List* indexes) {
    LateIndex* volatile current = nullptr;
    ErrorData* error = pg::try_in_subtransaction([&] {
        for (LateIndex* late : pg::each<LateIndex*>(indexes)) {
            current = late;
            rebuild(*late);
        }
    });
    if (error == nullptr) {
        return NIL;
    }
    const int category = ERRCODE_TO_CATEGORY(error->sqlerrcode);
    if (category == ERRCODE_OPERATOR_INTERVENTION || category == ERRCODE_TRANSACTION_ROLLBACK) {
        ReThrowError(error);
    }
    elog(DEBUG1, "pg_braid adds index entries one by one, because building an index failed: %s", error->message);
    return lcons(current, list_delete_ptr(indexes, current));
}

}  // namespace

void choose(Relation table, SharedLeaf* leaf) {
    if (!pg::has_new_file(table) || RelationGetNumberOfBlocks(table) > 0) {
        return;
    }
    size_t chosen = 0;
    for (const Oid oid : pg::each<Oid>(RelationGetIndexList(table))) {
        Relation index = index_open(oid, AccessShareLock);
        if (chosen < leaf->late_indexes.size() && can_wait(index)) {
            leaf->late_indexes[chosen++] = oid;
            GetCurrentCommandId(true);  // so that a function that writes gets a later one than the load's rows
        }
        index_close(index, AccessShareLock);
    }
}

void build(SharedLoad* load) {
    Assert(!IsInParallelMode());
    const BlockNumber least_pages = settings::force ? kForcedLeastPages : kLeastPagesToRebuild;
    List* large = NIL;
    List* small = NIL;
    for (const SharedLeaf& leaf : load->leaves()) {
        for (const Oid index : used_part(leaf.late_indexes)) {
            Relation table = table_open(leaf.facts.oid, NoLock);
            List*& list = RelationGetNumberOfBlocks(table) < least_pages ? small : large;
            list = lappend(list, pg::make<LateIndex>(leaf.facts.oid, index));
            table_close(table, NoLock);
        }
    }
    for (const LateIndex* late :
         pg::each<const LateIndex*>(list_concat(large != NIL ? try_to_rebuild(large) : NIL, small))) {
        add_entries(*late, load);
    }
}

}  // namespace braid::write::late_indexes
