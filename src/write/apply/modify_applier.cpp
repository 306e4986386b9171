#include "braid/write/apply/modify_applier.hpp"

#include "braid/buffer/flat_row.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/unsafe/page_deletes.hpp"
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
    size_t count = 0;
    buffer::for_each_row(batch, [&](const HeapTupleData& /*flat_row*/) { ++count; });
    const std::span<ItemPointerData> targets = pg::make_array<ItemPointerData>(count);
    auto target = targets.begin();
    buffer::for_each_row(batch, [&](HeapTupleData flat_row) {
        bool is_null = false;
        *target++ = *reinterpret_cast<ItemPointer>(
            DatumGetPointer(heap_getattr(&flat_row, place_column_, source_row_->tts_tupleDescriptor, &is_null)));
    });

    const bool only_deletes = recipe_.operation == CMD_DELETE && !actions->has_delete_triggers;
    const std::span<ItemPointerData> left = pg::make_array<ItemPointerData>(count);
    std::ranges::copy(targets, left.begin());
    auto changed = static_cast<uint32>(only_deletes && pg::allows_page_deletes(leaf->table())
                                           ? pg::delete_plain_rows(leaf->table(), left, estate_->es_output_cid)
                                           : 0);
    counts_.deleted += changed;
    size_t next = 0;
    buffer::for_each_row(batch, [&](HeapTupleData flat_row) {
        if (ItemPointerIsValid(&left[next])) {
            changed += change_row(leaf, &flat_row, targets[next]) ? 1 : 0;
        } else {
            note(buffer::tag_of(flat_row.t_data).place, {targets[next], Change::Deleted, pg::NewEntries::None, 0});
        }
        ++next;
    });
    for (TupleTableSlot* slot : {source_row_, actions->old_row, actions->locked_row}) {
        ExecClearTuple(slot);
    }
    reader_.release();
    pfree(left.data());
    pfree(targets.data());
    return changed;
}

// Returns whether it took effect in this leaf.
bool ModifyApplier::change_row(OpenLeaf* leaf, HeapTuple flat_row, const ItemPointerData& target) {
    CHECK_FOR_INTERRUPTS();
    const uint32 place = buffer::tag_of(flat_row->t_data).place;
    ExecStoreHeapTuple(flat_row, source_row_, false);
    HeapTuple old_row = reader_.read(leaf->table(), ItemPointerGetBlockNumberNoCheck(&target), target.ip_posid);
    ExecStoreBufferHeapTuple(old_row, actions_of(leaf)->old_row, reader_.buffer());

    const Result result = act(leaf, source_row_, false, place);
    const Change change = result.trouble == TM_Ok ? result.change : after_trouble(leaf, result);
    if (change == Change::Updated && !stored_outcomes_.empty()) {
        stored_outcomes_[place] = result.stored;
    } else if (change == Change::ForStock && stored_outcomes_.empty()) {
        for_stock_->add(*flat_row);
    } else if (change == Change::ForStock) {
        note(place, {{}, Change::ForStock, pg::NewEntries::None, 0});
    }
    pg::reset_if_used(GetPerTupleMemoryContext(estate_));
    return change == Change::Updated || change == Change::Deleted;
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
    // The recheck comes after the attempt, and must not wait there. So the latest version is locked now. That is not
    // enough if the recheck can end in a stronger lock, or in a new row.
    const LeafActions* actions = actions_of(leaf);
    const LockTupleMode mode = recipe_.operation == CMD_DELETE ? LockTupleExclusive : actions->update_lock;
    const bool has_lost_key =
        (ExecFetchSlotHeapTuple(actions->old_row, false, nullptr)->t_data->t_infomask2 & HEAP_KEYS_UPDATED) != 0;
    ItemPointerData place = actions->old_row->tts_tid;
    TM_FailureData failure{};
    const TM_Result locked =
        table_tuple_lock(leaf->table(), &place, estate_->es_snapshot, actions->locked_row, estate_->es_output_cid, mode,
                         LockWaitBlock, TUPLE_LOCK_FLAG_FIND_LAST_VERSION, &failure);
    if ((plan_.events.deletes && mode != LockTupleExclusive && locked == TM_Ok) ||
        (recipe_.operation == CMD_MERGE && plan_.events.inserts && (has_lost_key || locked != TM_Ok))) {
        give_way("another session changed a row, which may now need another action");
    }
    return Change::ForStock;
}

}  // namespace braid::write
