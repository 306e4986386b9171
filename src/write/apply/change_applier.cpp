#include "braid/write/apply/change_applier.hpp"

#include "braid/buffer/flat_row.hpp"
#include "braid/pg/compat.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/row_checks.hpp"
#include "braid/pg/unsafe/combo_ids.hpp"
#include "braid/pg/unsafe/worker_writes.hpp"
#include "braid/write/pipeline/give_way.hpp"

namespace braid::write {
namespace {

constexpr size_t kMostUnindexed = 1024;

HeapTuple tuple_in(TupleTableSlot* row) { return ExecFetchSlotHeapTuple(row, false, nullptr); }

}  // namespace

void raise_concurrent_change(TM_Result trouble) {
    ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
            errmsg("could not serialize access due to concurrent %s", trouble == TM_Deleted ? "delete" : "update"));
    pg_unreachable();
}

ChangeApplier::ChangeApplier(const SharedParts& shared, WriterId writer, LeafLocks* locks, ResultRelInfo* root,
                             EState* estate)
    : AppendApplier(shared, writer, locks, root, estate),
      plan_(shared.header->plan),
      recipe_(ChangeRecipe::from_text(shared.change)),
      counts_(shared.change_counts[writer]),
      stored_outcomes_(shared.outcomes),
      facts_(shared.leaves),
      leaf_gates_(shared.leaf_gates),
      change_outcomes_(shared.change_outcomes),
      root_(root),
      context_(CreateExprContext(estate)),
      actions_(pg::make_array<LeafActions*>(facts_.size())),
      batch_memory_(AllocSetContextCreate(CurrentMemoryContext, "braid moved rows", ALLOCSET_DEFAULT_SIZES)),
      unindexed_(pg::make_array<policy::StoredRow>(kMostUnindexed)) {
    const RowEvents& events = plan_.events;
    if (events.inserts && events.updates && events.deletes &&
        root->ri_RelationDesc->rd_rel->relkind == RELKIND_PARTITIONED_TABLE) {
        router_ = pg::make<Router>(facts_, locks, root, estate);
        moving_row_ = MakeSingleTupleTableSlot(RelationGetDescr(root->ri_RelationDesc), &TTSOpsVirtual);
    }
}

// All that a writer needs from the leader, it asks for here, before it passes any gate.
bool ChangeApplier::open(LaneId lane) {
    lane = leaf_of(lane);
    if (actions_[lane] != nullptr) {
        return true;
    }
    if (facts_[lane].is_foreign || !AppendApplier::open(lane)) {
        give_way("a row went to a partition that is foreign or has changed meanwhile");
    }
    OpenLeaf* leaf = leaves_[lane];
    leaves_.prepare_toast(leaf);
    if (plan_.events.inserts) {
        pg::prepare_generated_columns_for_inserts(&leaf->info, estate_);
    }
    const ChangeRecipe recipe = pg::in_context(leaf->memory, [&] {
        return leaf->table() == root_->ri_RelationDesc
                   ? recipe_
                   : recipe_.for_leaf(leaf->table(), root_->ri_RelationDesc, target_.range_table_index);
    });
    actions_[lane] = pg::in_context(
        leaf->memory, [&] { return pg::make<LeafActions>(leaf, leaves_, recipe, plan_.events, context_); });
    return true;
}

template <typename Work>
uint32 ChangeApplier::inside_leaf(OpenLeaf* leaf, Work work) {
    const policy::Access access = plan_.access_to(facts_[leaf->lane]);
    const bool is_alone = access == policy::Access::OneWriter || !IsParallelWorker();
    if (access != policy::Access::Shared) {
        leaf_gates_[leaf->lane].enter(is_alone);
    }
    const uint32 rows = work();
    if (unindexed_count_ > 0) {
        sorted_runs_.add(leaf, unindexed_.first(std::exchange(unindexed_count_, 0)));
    }
    OpenLeaves::drop_toast_locks(leaf);
    if (access != policy::Access::Shared) {
        leaf_gates_[leaf->lane].leave(is_alone);
    }
    return rows;
}

uint32 ChangeApplier::append(OpenLeaf* leaf, buffer::Segment* batch) {
    return inside_leaf(leaf, [&] { return AppendApplier::apply(leaf->lane, batch); });
}

uint32 ChangeApplier::apply(LaneId lane, buffer::Segment* batch) {
    OpenLeaf* leaf = leaves_[leaf_of(lane)];
    if (lane != leaf->lane) {
        const uint32 changed = inside_leaf(leaf, [&] { return change_rows(leaf, batch); });
        return changed + insert_moved_rows();
    }
    const uint32 inserted = append(leaf, batch);
    counts_.inserted += inserted;
    return inserted;
}

void ChangeApplier::close() {
    for (const LeafActions* actions : actions_) {
        if (actions != nullptr) {
            actions->close();
        }
    }
    if (router_ != nullptr) {
        router_->close();
        ExecDropSingleTupleTableSlot(moving_row_);
    }
    AppendApplier::close();
}

void ChangeApplier::store(OpenLeaf* leaf, std::span<Row> rows) {
    if (const List* probes = actions_of(leaf)->probes) {
        for (Row& row : rows) {
            require_free_keys(probes, ExecStoreHeapTuple(&row.carrier.tuple, leaf->slot, false), nullptr);
            ResetPerTupleExprContext(estate_);
        }
    }
    AppendApplier::store(leaf, rows);
}

// The statement's snapshot shows every row that the statement changes, as it was.
void ChangeApplier::require_free_keys(const List* probes, TupleTableSlot* row, TupleTableSlot* old_row) {
    for (KeyProbe* probe : pg::each<KeyProbe*>(probes)) {
        pg::in_context(GetPerTupleMemoryContext(estate_), [&] {
            if ((old_row == nullptr || probe->key_differs(row, old_row)) &&
                probe->rivals_of(row, old_row != nullptr ? old_row->tts_tid : ItemPointerData{},
                                 estate_->es_snapshot) != NIL) {
                give_way("a row takes a key that another row had, so their order decides");
            }
        });
    }
}

void ChangeApplier::note(uint32 place, const ChangeOutcome& outcome) {
    if (!change_outcomes_.empty()) {
        change_outcomes_[place] = outcome;
    }
}

void ChangeApplier::index_later(OpenLeaf* leaf, const ItemPointerData& row) {
    if (leaf->sorted_count == 0) {
        return;
    }
    unindexed_[unindexed_count_++] =
        policy::StoredRow::at(ItemPointerGetBlockNumberNoCheck(&row), ItemPointerGetOffsetNumberNoCheck(&row), 0);
    if (unindexed_count_ == unindexed_.size()) {
        sorted_runs_.add(leaf, unindexed_.first(std::exchange(unindexed_count_, 0)));
    }
}

// Toasted values are deleted under the current command id. If that keeps moving, their combo ids are not known.
bool ChangeApplier::may_change(const LeafActions* actions) const {
    HeapTuple old_row = tuple_in(actions->old_row);
    if (!pg::needs_combo_id(old_row->t_data) && !(actions->may_be_rewritten && HeapTupleHasExternal(old_row))) {
        return true;
    }
    if (!target_.has_combo_ids) {
        give_way("the transaction has had too many commands for workers to change its own rows", kNeedsComboIds);
    }
    return !plan_.keeps_command_unused || !HeapTupleHasExternal(old_row);
}

// This follows ExecMergeMatched().
ChangeApplier::Result ChangeApplier::act(OpenLeaf* leaf, TupleTableSlot* source_row, bool is_locked, uint32 place) {
    LeafActions* actions = actions_of(leaf);
    ResetExprContext(context_);
    context_->ecxt_scantuple = actions->old_row;
    context_->ecxt_innertuple = source_row;
    const MergeActionState* action = actions->choose(context_);
    if (action == nullptr || action->mas_action->commandType == CMD_NOTHING) {
        return {};
    }
    if (!may_change(actions)) {
        return {Change::ForStock};
    }

    const bool updates = action->mas_action->commandType == CMD_UPDATE;
    if (actions->info.ri_WithCheckOptions != NIL) {
        const WCOKind kind = recipe_.operation == CMD_INSERT ? WCO_RLS_CONFLICT_CHECK
                             : updates                       ? WCO_RLS_MERGE_UPDATE_CHECK
                                                             : WCO_RLS_MERGE_DELETE_CHECK;
        ExecWithCheckOptions(kind, &actions->info, actions->old_row, estate_);
    }
    if (updates) {
        ExecProject(action->mas_proj);
        return update(leaf, is_locked, place);
    }
    const Result result = remove(leaf, is_locked, false);
    if (result.change == Change::Deleted) {
        ++counts_.deleted;
        note(place, {actions->old_row->tts_tid, Change::Deleted, pg::NewEntries::None, 0});
    }
    return result;
}

// A BEFORE trigger runs on a locked row, which stays locked even if the trigger skips it.
ChangeApplier::Result ChangeApplier::lock(OpenLeaf* leaf, LockTupleMode mode) {
    const LeafActions* actions = actions_of(leaf);
    ItemPointerData place = actions->old_row->tts_tid;
    Result result;
    result.trouble = table_tuple_lock(leaf->table(), &place, estate_->es_snapshot, actions->locked_row,
                                      estate_->es_output_cid, mode, LockWaitBlock, 0, &result.failure);
    return result;
}

// This follows ExecUpdatePrologue() and ExecUpdateAct().
ChangeApplier::Result ChangeApplier::update(OpenLeaf* leaf, bool is_locked, uint32 place) {
    LeafActions* actions = actions_of(leaf);
    ResultRelInfo* info = &actions->info;
    TupleTableSlot* row = actions->new_row;
    if (actions->has_update_triggers) {
        if (const Result locked = is_locked ? Result{} : lock(leaf, actions->update_lock); locked.trouble != TM_Ok) {
            return locked;
        }
        is_locked = true;
        ExecMaterializeSlot(row);
        if (!pg::in_context(leaf->memory,
                            [&] { return pg::fire_before_update(estate_, info, tuple_in(actions->old_row), row); })) {
            return {};
        }
    }

    const TupleConstr* constraints = RelationGetDescr(leaf->table())->constr;
    row->tts_tableOid = RelationGetRelid(leaf->table());
    if (constraints != nullptr && constraints->has_generated_stored) {
        ExecComputeStoredGenerated(info, estate_, row, CMD_UPDATE);
    }
    if (leaf->table()->rd_rel->relispartition && !ExecPartitionCheck(info, row, estate_, false)) {
        return move(leaf, is_locked, place);
    }
    if (info->ri_WithCheckOptions != NIL) {
        ExecWithCheckOptions(WCO_RLS_UPDATE_CHECK, info, row, estate_);
    }
    if (constraints != nullptr) {
        ExecConstraints(info, row, estate_);
    }
    require_free_keys(actions->probes, row, actions->old_row);
    require_free_keys(actions->arbiter_probes, row, actions->old_row);
    return store_new_version(leaf, place);
}

ChangeApplier::Result ChangeApplier::store_new_version(OpenLeaf* leaf, uint32 place) {
    const LeafActions* actions = actions_of(leaf);
    TupleTableSlot* row = actions->new_row;
    ItemPointerData old_place = actions->old_row->tts_tid;
    HeapTuple tuple = ExecFetchSlotHeapTuple(row, true, nullptr);
    if (HeapTupleHasExternal(tuple)) {
        pg::in_context(GetPerTupleMemoryContext(estate_), [&] { leaves_.open_toast_sources(row); });
    }

    Result result;
    pg::NewEntries& entries = result.entries;
    guards_.around(leaf->table(), pg::may_be_toasted(tuple) || HeapTupleHasExternal(tuple_in(actions->old_row)), [&] {
        result.trouble = pg::update_row(leaf->table(), &old_place, row, estate_, &result.failure, &entries);
    });
    leaves_.close_toast_sources();
    if (result.trouble != TM_Ok) {
        return result;
    }

    result.change = Change::Updated;
    result.stored.place = row->tts_tid;
    if (entries != pg::NewEntries::None && leaf->has_row_by_row_indexes) {
        result.stored.needs_recheck = pg::in_context(GetPerTupleMemoryContext(estate_), [&] {
            return pg::index_new_version(&leaf->info, row, estate_, entries) != NIL;
        });
    }
    if (entries == pg::NewEntries::All) {
        index_later(leaf, row->tts_tid);
    }
    ++counts_.updated;
    note(place, {old_place, Change::Updated, entries, 0});
    return result;
}

// This follows ExecDeletePrologue() and ExecDeleteAct().
ChangeApplier::Result ChangeApplier::remove(OpenLeaf* leaf, bool is_locked, bool is_moving) {
    LeafActions* actions = actions_of(leaf);
    HeapTuple old_row = tuple_in(actions->old_row);
    if (actions->has_delete_triggers) {
        is_locked = is_locked && actions->update_lock == LockTupleExclusive;
        if (const Result locked = is_locked ? Result{} : lock(leaf, LockTupleExclusive); locked.trouble != TM_Ok) {
            return locked;
        }
        if (!pg::in_context(leaf->memory, [&] { return pg::fire_before_delete(estate_, &actions->info, old_row); })) {
            return {};
        }
    }
    Result result;
    ItemPointerData place = actions->old_row->tts_tid;
    guards_.around(leaf->table(), HeapTupleHasExternal(old_row), [&] {
        result.trouble = pg::delete_row(leaf->table(), &place, estate_, is_moving, &result.failure);
    });
    result.change = result.trouble == TM_Ok ? Change::Deleted : Change::None;
    return result;
}

}  // namespace braid::write
