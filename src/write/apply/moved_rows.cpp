// The part of ChangeApplier for rows that an update takes to another partition.

#include "braid/buffer/flat_row.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/write/apply/change_applier.hpp"
#include "braid/write/pipeline/give_way.hpp"

namespace braid::write {

// This follows ExecCrossPartitionUpdate(). The row is inserted when this writer has left the leaf that it comes from.
ChangeApplier::Result ChangeApplier::move(OpenLeaf* leaf, bool is_locked, uint32 place) {
    LeafActions* actions = actions_of(leaf);
    if (router_ == nullptr || plan_.work.prepares_rows || plan_.work.checks_updates_afterwards ||
        recipe_.policies != NIL || leaf->info.ri_WithCheckOptions != NIL || facts_[leaf->lane].has_referenced_parent) {
        give_way("a row left its partition in a way that only stock handles");
    }
    ExecMaterializeSlot(actions->new_row);
    Result result = remove(leaf, is_locked, true);
    if (result.change != Change::Deleted) {
        return result;
    }

    const TupleConversionMap* map = pg::in_context(leaf->memory, [&] { return ExecGetChildToRootMap(&actions->info); });
    TupleTableSlot* row =
        map != nullptr ? execute_attr_map_slot(map->attrMap, actions->new_row, moving_row_) : actions->new_row;
    pg::in_context(batch_memory_, [&] {
        buffer::RowFormer former(0);
        former.measure(row, batch_memory_);
        auto* flat = static_cast<char*>(palloc(former.size()));
        former.store(flat, {0, place});
        // Routing can wait for the leader, so it comes later too.
        moved_ = lappend(moved_, pg::make<Moved>(Router::kNoLane, reinterpret_cast<HeapTupleHeader>(flat)));
    });
    ++counts_.updated;
    note(place, {actions->old_row->tts_tid, Change::Moved, pg::NewEntries::All, 0});
    result.change = Change::Moved;
    return result;
}

uint32 ChangeApplier::insert_moved_rows() {
    if (moved_ == NIL) {
        return 0;
    }
    for (Moved* moved : pg::each<Moved*>(moved_)) {
        HeapTupleData row{HeapTupleHeaderGetDatumLength(moved->row), {}, InvalidOid, moved->row};
        ExecForceStoreHeapTuple(&row, moving_row_, false);
        if ((moved->leaf = router_->route(moving_row_)) == Router::kNoLane) {
            give_way("a partition was attached meanwhile");
        }
        if (!change_outcomes_.empty()) {
            change_outcomes_[buffer::tag_of(moved->row).place].moved_to = moved->leaf;
        }
    }
    const auto moved_at = [&](int position) { return static_cast<const Moved*>(list_nth(moved_, position)); };
    list_sort(moved_, [](const ListCell* one, const ListCell* other) {
        return static_cast<Moved*>(one->ptr_value)->leaf - static_cast<Moved*>(other->ptr_value)->leaf;
    });

    uint32 inserted = 0;
    for (int next = 0; next < list_length(moved_);) {
        const LaneId lane = moved_at(next)->leaf;
        StringInfoData batch;
        pg::in_context(batch_memory_, [&] { initStringInfo(&batch); });
        appendStringInfoSpaces(&batch, sizeof(buffer::Segment));
        for (; next < list_length(moved_) && moved_at(next)->leaf == lane; ++next) {
            HeapTupleHeader row = moved_at(next)->row;
            appendBinaryStringInfo(&batch, reinterpret_cast<char*>(row), MAXALIGN(HeapTupleHeaderGetDatumLength(row)));
        }
        const auto bytes = static_cast<uint32>(batch.len - sizeof(buffer::Segment));
        auto* rows = new (batch.data) buffer::Segment{0, bytes, bytes};
        open(lane);
        inserted += append(leaves_[lane], rows);
        AppendApplier::after_leaving(lane);
    }
    moved_ = NIL;
    MemoryContextReset(batch_memory_);
    return inserted;
}

}  // namespace braid::write
