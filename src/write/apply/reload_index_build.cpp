#include "braid/write/apply/reload_index_build.hpp"

#include "braid/pg/compat.hpp"
#include "braid/pg/sql.hpp"
#include "braid/pg/subtransaction.hpp"
#include "braid/pg/unsafe/index_internals.hpp"
#include "braid/settings.hpp"
#include "braid/write/apply/index_errors.hpp"

namespace braid::write {
namespace {

// Below this, making a new file costs more than adding the entries one by one.
constexpr BlockNumber kLeastPagesToRebuild = 16;
constexpr BlockNumber kForcedLeastPages = 4;

// A build can fail where stock does not, for lack of temporary space or of workers, and words a duplicate differently.
// The catalog is changed outside the subtransaction, which therefore takes no transaction id.
bool try_to_rebuild(Relation table, Relation index) {
    pg::give_new_file(index);
    ErrorData* error = pg::try_in_subtransaction([&] { pg::fill_new_index_file(table, index, pg::IndexedRows::All); });
    if (error == nullptr) {
        return true;
    }
    elog(DEBUG1, "pg_braid adds index entries one by one, because building an index failed: %s", error->message);
    return false;
}

// The index is empty. Its entries go in as on stock, so any error is stock's.
void add_entries(Relation table, Relation index, LineLog* lines) {
    IndexInfo* info = BuildIndexInfo(index);
    info->ii_Context = CurrentMemoryContext;
    ItemPointerData current{};
    MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "braid index entry", ALLOCSET_DEFAULT_SIZES);
    auto add = [&](ItemPointer row, Datum* values, bool* nulls, bool is_alive) {
        current = *row;
        const IndexUniqueCheck check = info->ii_Unique && is_alive ? UNIQUE_CHECK_YES : UNIQUE_CHECK_NO;
        pg::in_context(scratch, [&] { index_insert(index, values, nulls, row, table, check, false, info); });
        MemoryContextReset(scratch);
    };
    const IndexBuildCallback call_add = [](Relation /*index*/, ItemPointer row, Datum* values, bool* nulls,
                                           bool is_alive, void* function) {
        (*static_cast<decltype(add)*>(function))(row, values, nulls, is_alive);
    };
    with_index_errors_on_right_line(lines, table, &current, [&] {
        table_index_build_scan(table, index, info, false, false, call_add, &add, nullptr);
    });
    pg::finish_index_inserts(index, info);
}

// An index that is not empty gets a new file, which leaves the old one intact for a rollback.
void build(Relation table, Relation index, bool may_have_entries, LineLog* lines) {
    const bool is_large =
        RelationGetNumberOfBlocks(table) >= (settings::force ? kForcedLeastPages : kLeastPagesToRebuild);
    if (is_large && try_to_rebuild(table, index)) {
        return;
    }
    if (is_large || may_have_entries) {
        pg::give_new_file(index);
        pg::fill_new_index_file(table, index, pg::IndexedRows::None);
    }
    add_entries(table, index, lines);
}

// A stock load does not scan its table, so the statistics do not count these scans. Whether a relation counts is
// settled each time that it is opened.
void build_uncounted(Oid table_oid, std::span<const Oid> indexes, bool may_have_entries, LineLog* lines) {
    pg::with_settings({{"track_counts", "off"}}, [&] {
        Relation table = table_open(table_oid, NoLock);
        Assert(pg::has_new_file(table));
        for (const Oid oid : indexes) {
            Relation index = index_open(oid, AccessExclusiveLock);
            build(table, index, may_have_entries, lines);
            index_close(index, NoLock);
        }
        table_close(table, NoLock);
        return true;
    });
    table_close(table_open(table_oid, NoLock), NoLock);  // so that the table counts again
}

}  // namespace

void build_reload_indexes(std::span<const LeafFacts> leaves, const LeafLocks& locks, bool may_have_entries,
                          LineLog* lines) {
    Assert(!IsInParallelMode());
    MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "braid index build", ALLOCSET_DEFAULT_SIZES);
    for (LaneId lane = 0; std::cmp_less(lane, leaves.size()); ++lane) {
        if (const std::span<const Oid> indexes = without_padding(locks.upkeep_of(lane).built_afterwards);
            !indexes.empty()) {
            pg::in_context(scratch, [&] { build_uncounted(leaves[lane].oid, indexes, may_have_entries, lines); });
            MemoryContextReset(scratch);
        }
    }
    MemoryContextDelete(scratch);
}

}  // namespace braid::write
