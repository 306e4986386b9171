#include "braid/write/apply/skip_conflicts_applier.hpp"

#include "braid/pg/compat.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/row_checks.hpp"
#include "braid/pg/unsafe/command_counter.hpp"
#include "braid/pg/unsafe/worker_insert.hpp"

namespace braid::write {
namespace {

// Above READ COMMITTED, giving way to a row that the snapshot cannot see would be an anomaly. This follows
// ExecCheckTIDVisible().
void require_visible(Relation table, ItemPointer conflicting, const EState* estate) {
    if (!IsolationUsesXactSnapshot()) {
        return;
    }
    TupleTableSlot* slot = table_slot_create(table, nullptr);
    if (!table_tuple_fetch_row_version(table, conflicting, SnapshotAny, slot)) {
        elog(ERROR, "pg_braid lost the row that caused a conflict");
    }
    const TransactionId inserter = HeapTupleHeaderGetXmin(ExecFetchSlotHeapTuple(slot, false, nullptr)->t_data);
    if (!table_tuple_satisfies_snapshot(table, slot, estate->es_snapshot) &&
        !TransactionIdIsCurrentTransactionId(inserter)) {
        ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
                errmsg("could not serialize access due to concurrent update"));
    }
    ExecDropSingleTupleTableSlot(slot);
}

// This follows the speculative insert in ExecInsert(). `row` is for the checks and the indexes, and `carrier` holds the
// same tuple for the table.
RowOutcome insert_unless_conflicting(OpenLeaf* leaf, TupleTableSlot* row, TupleTableSlot* carrier, EState* estate) {
    const TransactionId transaction = GetCurrentTransactionId();
    // Another session may insert the key between the look and the insert. Then the row is withdrawn, and the next look
    // waits for that session.
    for (bool withdrawn = true; withdrawn;) {
        CHECK_FOR_INTERRUPTS();
        ItemPointerData conflicting;
        if (!pg::is_free_of_conflicts(&leaf->info, row, estate, &conflicting, leaf->arbiters)) {
            require_visible(leaf->table(), &conflicting, estate);
            break;
        }
        const uint32 token = SpeculativeInsertionLockAcquire(transaction);
        pg::insert_speculatively(leaf->table(), carrier, estate->es_output_cid, token);
        if (pg::may_be_toasted(ExecFetchSlotHeapTuple(carrier, false, nullptr))) {
            pg::start_unused_command_after_toasting();
        }
        row->tts_tid = carrier->tts_tid;
        row->tts_tableOid = carrier->tts_tableOid;
        withdrawn = false;
        const List* to_recheck = pg::insert_index_entries(&leaf->info, row, estate, &withdrawn, leaf->arbiters);
        table_tuple_complete_speculative(leaf->table(), carrier, token, !withdrawn);
        SpeculativeInsertionLockRelease(transaction);
        if (!withdrawn) {
            return {carrier->tts_tid, to_recheck != NIL};
        }
    }
    return {};
}

}  // namespace

void SkipConflictsApplier::store(OpenLeaf* leaf, std::span<Row> rows) {
    if (leaf->info.ri_NumIndices == 0) {
        AppendApplier::store(leaf, rows);
        return;
    }
    Assert(leaf->sorted_count == 0 && !RelationIsLogicallyLogged(leaf->table()));
    pg::in_context(GetPerTupleMemoryContext(estate_), [&] {
        for (Row& row : rows) {
            TupleTableSlot* slot = ExecStoreHeapTuple(&row.carrier.tuple, leaf->slot, false);
            row.outcome = insert_unless_conflicting(leaf, slot, &row.carrier.slot, estate_);
            ResetPerTupleExprContext(estate_);
        }
    });
}

}  // namespace braid::write
