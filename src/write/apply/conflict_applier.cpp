#include "braid/write/apply/conflict_applier.hpp"

#include "braid/pg/compat.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/row_checks.hpp"
#include "braid/pg/unsafe/worker_writes.hpp"
#include "braid/write/pipeline/give_way.hpp"

namespace braid::write {
namespace {

// Above READ COMMITTED, meeting a row that the snapshot cannot see would be an anomaly. This follows
// ExecCheckTupleVisible().
void require_visible(Relation table, TupleTableSlot* row, const EState* estate) {
    const TransactionId inserter = HeapTupleHeaderGetXmin(ExecFetchSlotHeapTuple(row, false, nullptr)->t_data);
    if (!table_tuple_satisfies_snapshot(table, row, estate->es_snapshot) &&
        !TransactionIdIsCurrentTransactionId(inserter)) {
        raise_concurrent_change(TM_Updated);
    }
}

}  // namespace

// This follows the speculative insert in ExecInsert().
void ConflictApplier::store(OpenLeaf* leaf, std::span<Row> rows) {
    if (leaf->info.ri_NumIndices == 0) {
        AppendApplier::store(leaf, rows);
        return;
    }
    for (Row& row : rows) {
        TupleTableSlot* slot = ExecStoreHeapTuple(&row.carrier.tuple, leaf->slot, false);
        slot->tts_tableOid = RelationGetRelid(leaf->table());
        std::optional<RowOutcome> outcome;
        while (!outcome) {
            CHECK_FOR_INTERRUPTS();
            ItemPointerData conflicting;
            const bool is_new = pg::in_context(GetPerTupleMemoryContext(estate_), [&] {
                return pg::is_free_of_conflicts(&leaf->info, slot, estate_, &conflicting, leaf->arbiters);
            });
            outcome = is_new ? try_to_insert(leaf, slot, &row.carrier.slot)
                             : try_to_resolve(leaf, slot, conflicting, row.tag.place);
            ResetPerTupleExprContext(estate_);
        }
        row.outcome = *outcome;
    }
    ExecClearTuple(actions_of(leaf)->old_row);
    ExecClearTuple(actions_of(leaf)->info.ri_TrigOldSlot);
}

// `row` is for the indexes, and `carrier` holds the same tuple for the table.
std::optional<RowOutcome> ConflictApplier::try_to_insert(OpenLeaf* leaf, TupleTableSlot* row, TupleTableSlot* carrier) {
    require_free_keys(actions_of(leaf)->probes, row, nullptr);
    const TransactionId transaction = GetCurrentTransactionId();
    const bool may_toast = pg::may_be_toasted(ExecFetchSlotHeapTuple(carrier, false, nullptr));
    bool is_withdrawn = false;
    bool needs_recheck = false;
    const auto insert = [&] {
        const uint32 token = SpeculativeInsertionLockAcquire(transaction);
        pg::insert_speculatively(leaf->table(), carrier, estate_->es_output_cid, token);
        if (may_toast && plan_.keeps_command_unused) {
            pg::start_unused_command_after_toasting();  // an index's function comes next
        }
        row->tts_tid = carrier->tts_tid;
        needs_recheck = pg::insert_index_entries(&leaf->info, row, estate_, &is_withdrawn, leaf->arbiters) != NIL;
        table_tuple_complete_speculative(leaf->table(), carrier, token, !is_withdrawn);
        SpeculativeInsertionLockRelease(transaction);
    };
    pg::in_context(GetPerTupleMemoryContext(estate_), [&] { guards_.around(leaf->table(), may_toast, insert, true); });
    if (is_withdrawn) {
        return std::nullopt;
    }
    index_later(leaf, carrier->tts_tid);
    return RowOutcome{carrier->tts_tid, needs_recheck};
}

// This follows ExecOnConflictUpdate().
std::optional<RowOutcome> ConflictApplier::try_to_resolve(OpenLeaf* leaf, TupleTableSlot* row,
                                                          ItemPointerData conflicting, uint32 place) {
    const LeafActions* actions = actions_of(leaf);
    if (recipe_.matched == NIL) {
        if (IsolationUsesXactSnapshot()) {
            table_tuple_fetch_row_version(leaf->table(), &conflicting, SnapshotAny, actions->old_row);
            require_visible(leaf->table(), actions->old_row, estate_);
        }
        ++counts_.conflicts;
        return RowOutcome{};
    }

    TM_FailureData failure{};
    const TM_Result locked = table_tuple_lock(leaf->table(), &conflicting, estate_->es_snapshot, actions->old_row,
                                              estate_->es_output_cid, actions->update_lock, LockWaitBlock, 0, &failure);
    if (locked == TM_Updated || locked == TM_Deleted) {
        if (IsolationUsesXactSnapshot()) {
            raise_concurrent_change(locked);
        }
        return std::nullopt;
    }
    if (locked != TM_Ok) {
        give_way("a row came up that the statement had already changed");
    }
    if (IsolationUsesXactSnapshot()) {
        require_visible(leaf->table(), actions->old_row, estate_);
    }

    const Result result = act(leaf, row, true, place);
    // A row that waited for stock would be overtaken by later ones with its key.
    if (result.trouble != TM_Ok || result.change == Change::ForStock) {
        give_way("a conflicting row has large values that this transaction stored");
    }
    ++counts_.conflicts;
    counts_.filtered_conflicts += result.change == Change::None ? 1 : 0;
    return result.stored;
}

}  // namespace braid::write
