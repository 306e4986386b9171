#include "braid/write/apply/modify_applier.hpp"

#include "braid/buffer/flat_row.hpp"
#include "braid/pg/memory.hpp"
#include "braid/write/pipeline/give_way.hpp"

namespace braid::write {

ModifyApplier::ModifyApplier(const SharedParts& shared, WriterId writer, LeafLocks* locks, ResultRelInfo* root,
                             EState* estate, ChangedLeafRows* for_stock)
    : ChangeApplier(shared, writer, locks, root, estate),
      for_stock_(for_stock),
      source_row_(MakeSingleTupleTableSlot(ExecTypeFromTL(recipe_.source_columns), &TTSOpsHeapTuple)),
      place_column_(ExecFindJunkAttributeInTlist(recipe_.source_columns, "ctid")) {}

uint32 ModifyApplier::change_rows(OpenLeaf* leaf, buffer::Segment* batch) {
    const LeafActions* actions = actions_of(leaf);
    uint32 changed = 0;
    buffer::for_each_row(batch, [&](HeapTupleData flat_row) {
        CHECK_FOR_INTERRUPTS();
        const uint32 place = buffer::tag_of(flat_row.t_data).place;
        ExecStoreHeapTuple(&flat_row, source_row_, false);
        bool is_null = false;
        const auto* row =
            reinterpret_cast<ItemPointer>(DatumGetPointer(slot_getattr(source_row_, place_column_, &is_null)));
        HeapTuple old_row =
            reader_.read(leaf->table(), ItemPointerGetBlockNumberNoCheck(row), ItemPointerGetOffsetNumberNoCheck(row));
        ExecStoreBufferHeapTuple(old_row, actions->old_row, reader_.buffer());

        const Result result = act(leaf, source_row_, false, place);
        const Change change = result.trouble == TM_Ok ? result.change : after_trouble(leaf, result);
        changed += change == Change::Updated || change == Change::Deleted ? 1 : 0;
        if (change == Change::Updated && !stored_outcomes_.empty()) {
            stored_outcomes_[place] = result.stored;
        } else if (change == Change::ForStock && stored_outcomes_.empty()) {
            for_stock_->add(flat_row);
        } else if (change == Change::ForStock) {
            note(place, {{}, Change::ForStock, pg::NewEntries::None, 0});
        }
        pg::reset_if_used(GetPerTupleMemoryContext(estate_));
    });
    for (TupleTableSlot* slot : {source_row_, actions->old_row, actions->info.ri_TrigOldSlot}) {
        ExecClearTuple(slot);
    }
    reader_.release();
    return changed;
}

Change ModifyApplier::after_trouble(OpenLeaf* leaf, const Result& result) {
    if (result.trouble == TM_SelfModified) {
        // A join can bring a row up twice. MERGE refuses that, and every command refuses a row that a trigger changed.
        if (recipe_.operation == CMD_MERGE || result.failure.cmax != estate_->es_output_cid) {
            give_way("a row came up that the statement had already changed");
        }
        return Change::None;
    }
    if (result.trouble != TM_Updated && result.trouble != TM_Deleted) {
        elog(ERROR, "pg_braid did not expect result %d for a row", result.trouble);
    }
    if (IsolationUsesXactSnapshot()) {
        raise_concurrent_change(result.trouble);
    }
    // The recheck comes after the attempt, and must not wait there. So the latest version is locked now.
    const LeafActions* actions = actions_of(leaf);
    ItemPointerData place = actions->old_row->tts_tid;
    TM_FailureData failure{};
    table_tuple_lock(leaf->table(), &place, estate_->es_snapshot, actions->info.ri_TrigOldSlot, estate_->es_output_cid,
                     recipe_.operation == CMD_DELETE ? LockTupleExclusive : actions->update_lock, LockWaitBlock,
                     TUPLE_LOCK_FLAG_FIND_LAST_VERSION, &failure);
    return Change::ForStock;
}

}  // namespace braid::write
