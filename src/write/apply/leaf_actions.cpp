#include "braid/write/apply/leaf_actions.hpp"

#include "braid/pg/catalog.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"

namespace braid::write {

LeafActions::LeafActions(OpenLeaf* leaf, const OpenLeaves& leaves, const ChangeRecipe& recipe, RowEvents events,
                         ExprContext* context)
    : info{},
      old_row(table_slot_create(leaf->table(), nullptr)),
      new_row(MakeSingleTupleTableSlot(RelationGetDescr(leaf->table()), &TTSOpsHeapTuple)),
      locked_row(table_slot_create(leaf->table(), nullptr)),
      probes(NIL),
      arbiter_probes(NIL) {
    EState* estate = context->ecxt_estate;
    leaves.init_info(&info, leaf->table());
    // Only this kind of slot keeps the system columns of the row that a trigger is given.
    info.ri_TrigOldSlot = MakeSingleTupleTableSlot(RelationGetDescr(leaf->table()), &TTSOpsHeapTuple);
    pg::with_cached_row<Form_pg_class>(RELOID, RelationGetRelid(leaf->table()), [&](HeapTuple row, auto /*form*/) {
        may_be_rewritten = TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetRawXmin(row->t_data));
    });
    matched = prepare(recipe.matched, context);
    only_in_target = prepare(recipe.only_in_target, context);
    join_condition = ExecInitQual(recipe.join_condition, nullptr);
    info.ri_WithCheckOptions = recipe.policies;
    for (const WithCheckOption* policy : pg::each<const WithCheckOption*>(recipe.policies)) {
        info.ri_WithCheckOptionExprs =
            lappend(info.ri_WithCheckOptionExprs, ExecInitQual(castNode(List, policy->qual), nullptr));
    }
    has_update_triggers = info.ri_TrigDesc != nullptr && info.ri_TrigDesc->trig_update_before_row;
    has_delete_triggers = info.ri_TrigDesc != nullptr && info.ri_TrigDesc->trig_delete_before_row;
    update_lock = events.updates ? ExecUpdateLockMode(estate, &info) : LockTupleExclusive;
    if (events.changes_rows()) {
        prepare_indexes(leaf, recipe, events, estate);
    }
}

// This follows ExecInitMerge().
List* LeafActions::prepare(const List* actions, ExprContext* context) {
    List* states = NIL;
    for (MergeAction* action : pg::each<MergeAction*>(actions)) {
        MergeActionState* state = makeNode(MergeActionState);
        state->mas_action = action;
        state->mas_whenqual = ExecInitQual(castNode(List, action->qual), nullptr);
        if (action->commandType == CMD_UPDATE) {
            state->mas_proj =
                ExecBuildUpdateProjection(action->targetList, true, action->updateColnos,
                                          RelationGetDescr(info.ri_RelationDesc), context, new_row, nullptr);
        }
        states = lappend(states, state);
    }
    return states;
}

void LeafActions::prepare_indexes(OpenLeaf* leaf, const ChangeRecipe& recipe, RowEvents events, EState* estate) {
    const Bitmapset* updated = bms_copy(events.updates ? ExecGetAllUpdatedCols(&info, estate) : nullptr);
    const std::span<Relation> indexes(leaf->info.ri_IndexRelationDescs, leaf->info.ri_NumIndices);
    for (Relation index : indexes) {
        const FormData_pg_index* form = index->rd_index;
        if (!form->indimmediate || !form->indisready || (!form->indisunique && !form->indisexclusion)) {
            continue;
        }
        auto* probe = pg::make<KeyProbe>(leaf->table(), index, estate);
        if (events.deletes || has_update_triggers || bms_overlap(probe->columns(), updated) ||
            bms_is_member(-FirstLowInvalidHeapAttributeNumber, probe->columns())) {
            const bool decides = recipe.operation == CMD_INSERT && list_member_oid(leaf->arbiters, form->indexrelid);
            List*& list = decides ? arbiter_probes : probes;
            list = lappend(list, probe);
        }
    }
    for (size_t sorted = 0; sorted < leaf->sorted_count; ++sorted) {
        const FormData_pg_index* form = indexes[leaf->sorted_positions[sorted]]->rd_index;
        const bool sets_key = std::any_of(
            form->indkey.values, form->indkey.values + form->indnkeyatts,
            [&](int column) { return bms_is_member(column - FirstLowInvalidHeapAttributeNumber, updated); });
        leaf->sorted_keys[sorted] = !events.updates || sets_key             ? pg::EntryKeys::New
                                    : events.inserts || has_update_triggers ? pg::EntryKeys::MaybeUnchanged
                                                                            : pg::EntryKeys::Unchanged;
    }
}

const MergeActionState* LeafActions::choose(ExprContext* context) const {
    for (const MergeActionState* action :
         pg::each<const MergeActionState*>(ExecQual(join_condition, context) ? matched : only_in_target)) {
        if (ExecQual(action->mas_whenqual, context)) {
            return action;
        }
    }
    return nullptr;
}

void LeafActions::close() const {
    for (TupleTableSlot* slot : {old_row, new_row, locked_row, info.ri_TrigOldSlot}) {
        ExecDropSingleTupleTableSlot(slot);
    }
}

}  // namespace braid::write
