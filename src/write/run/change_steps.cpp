#include "braid/write/run/change_steps.hpp"

#include "braid/pg/change_compat.hpp"
#include "braid/pg/compat.hpp"
#include "braid/pg/memory.hpp"

namespace braid::write {
namespace {

TupleTableSlot* fetch(Relation table, ItemPointerData place, TupleTableSlot* slot) {
    if (!table_tuple_fetch_row_version(table, &place, SnapshotAny, slot)) {
        elog(ERROR, "pg_braid lost a row that it has written");
    }
    return slot;
}

}  // namespace

ChangeSteps::ChangeSteps(ModifyTableState* statement, const WritePlan& plan, std::span<const LeafFacts> leaves,
                         InsertSteps* inserts)
    : statement_(statement),
      estate_(statement->ps.state),
      plan_(plan),
      leaves_(leaves),
      inserts_(inserts),
      destinations_(pg::make_array<ResultRelInfo*>(leaves.size())),
      action_(makeNode(MergeActionState)) {
    action_->mas_action = makeNode(MergeAction);
}

TupleTableSlot* ChangeSteps::after(LaneId leaf, ResultRelInfo* routed, TupleTableSlot* source_row,
                                   const RowOutcome& stored, const ChangeOutcome& changed) {
    if (statement_->ps.ps_ExprContext != nullptr) {
        statement_->ps.ps_ExprContext->ecxt_outertuple = source_row;
    }
    if (statement_->mt_transition_capture != nullptr) {
        statement_->mt_transition_capture->tcs_original_insert_tuple = nullptr;  // left from a row on the stock path
    }
    if (changed.change == Change::None) {
        name_action(CMD_INSERT);
        return ItemPointerIsValid(&stored.place) ? inserts_->after(leaf, stored) : nullptr;
    }

    ResultRelInfo* info =
        routed != nullptr ? routed : ExecLookupResultRelByOid(statement_, leaves_[leaf].oid, false, false);
    name_action(changed.change == Change::Deleted ? CMD_DELETE : CMD_UPDATE);
    switch (changed.change) {
        case Change::Updated:
            return after_update(info, stored, changed.old_place);
        case Change::Deleted:
            return after_delete(info, changed.old_place);
        default:
            Assert(changed.change == Change::Moved);
            return after_move(info, stored, changed);
    }
}

void ChangeSteps::name_action(CmdType command) {
    if (statement_->operation == CMD_MERGE) {
        action_->mas_action->commandType = command;
        pg::set_merge_action(statement_, action_);
    }
}

TupleTableSlot* ChangeSteps::returning(ResultRelInfo* leaf, TupleTableSlot* old_row, TupleTableSlot* new_row) {
    return leaf->ri_projectReturning != nullptr ? pg::project_returning(leaf, old_row, new_row, estate_) : nullptr;
}

// This follows ExecUpdateEpilogue().
TupleTableSlot* ChangeSteps::after_update(ResultRelInfo* leaf, const RowOutcome& stored, ItemPointerData old_place) {
    TupleTableSlot* row = fetch(leaf->ri_RelationDesc, stored.place, ExecGetReturningSlot(estate_, leaf));
    if (plan_.work.checks_updates_afterwards) {
        ExecWithCheckOptions(WCO_RLS_UPDATE_CHECK, leaf, row, estate_);
    }
    List* to_recheck = stored.needs_recheck ? deferred_indexes(statement_, leaf, row) : NIL;
    ExecARUpdateTriggers(
        estate_, leaf, nullptr, nullptr, &old_place, nullptr, row, to_recheck,
        statement_->operation == CMD_INSERT ? statement_->mt_oc_transition_capture : statement_->mt_transition_capture,
        false);
    list_free(to_recheck);
    if (leaf->ri_WithCheckOptions != NIL) {
        ExecWithCheckOptions(WCO_VIEW_CHECK, leaf, row, estate_);
    }
    const bool needs_old_row = pg::kReturningSeesOldRow && leaf->ri_projectReturning != nullptr;
    return returning(
        leaf, needs_old_row ? fetch(leaf->ri_RelationDesc, old_place, ExecGetTriggerOldSlot(estate_, leaf)) : nullptr,
        row);
}

// This follows ExecDeleteEpilogue().
TupleTableSlot* ChangeSteps::after_delete(ResultRelInfo* leaf, ItemPointerData old_place) {
    ExecARDeleteTriggers(estate_, leaf, &old_place, nullptr, statement_->mt_transition_capture, false);
    if (leaf->ri_projectReturning == nullptr) {
        return nullptr;
    }
    return returning(leaf, fetch(leaf->ri_RelationDesc, old_place, ExecGetReturningSlot(estate_, leaf)), nullptr);
}

// The server sets a leaf up for inserts only by routing a row there.
ResultRelInfo* ChangeSteps::destination_of(LaneId leaf, ItemPointerData place) {
    if (destinations_[leaf] == nullptr) {
        Relation table = table_open(leaves_[leaf].oid, NoLock);
        TupleDesc target = RelationGetDescr(statement_->rootResultRelInfo->ri_RelationDesc);
        TupleTableSlot* stored = fetch(table, place, table_slot_create(table, nullptr));
        TupleTableSlot* converted = MakeSingleTupleTableSlot(target, &TTSOpsVirtual);
        destinations_[leaf] = inserts_->route(
            execute_attr_map_slot(pg::attribute_map(RelationGetDescr(table), target), stored, converted));
        ExecDropSingleTupleTableSlot(converted);
        ExecDropSingleTupleTableSlot(stored);
        table_close(table, NoLock);
    }
    return destinations_[leaf];
}

// This follows what ExecDeleteEpilogue(), ExecInsert() and ExecCrossPartitionUpdateForeignKey() do for such a row. Row
// triggers see a delete and an insert, and an UPDATE's transition tables and the target's foreign keys see an update.
TupleTableSlot* ChangeSteps::after_move(ResultRelInfo* from, const RowOutcome& stored, const ChangeOutcome& changed) {
    ItemPointerData old_place = changed.old_place;
    TransitionCaptureState* capture = statement_->mt_transition_capture;
    const bool is_update = statement_->operation == CMD_UPDATE && capture != nullptr;
    const bool captures_old = is_update && capture->tcs_update_old_table;
    const bool captures_new = is_update && capture->tcs_update_new_table;
    if (captures_old) {
        ExecARUpdateTriggers(estate_, from, nullptr, nullptr, &old_place, nullptr, nullptr, NIL, capture, false);
    }
    ExecARDeleteTriggers(estate_, from, &old_place, nullptr, captures_old ? nullptr : capture, true);
    if (!ItemPointerIsValid(&stored.place)) {
        return nullptr;  // a trigger has skipped the insert
    }

    ResultRelInfo* to = destination_of(changed.moved_to, stored.place);
    TupleTableSlot* row = fetch(to->ri_RelationDesc, stored.place, ExecGetReturningSlot(estate_, to));
    if (captures_new) {
        ExecARUpdateTriggers(estate_, to, nullptr, nullptr, nullptr, nullptr, row, NIL, capture, false);
    }
    List* to_recheck = stored.needs_recheck ? deferred_indexes(statement_, to, row) : NIL;
    ExecARInsertTriggers(estate_, to, row, to_recheck, captures_new ? nullptr : capture);
    list_free(to_recheck);
    if (to->ri_WithCheckOptions != NIL) {
        ExecWithCheckOptions(WCO_VIEW_CHECK, to, row, estate_);
    }
    if (from->ri_TrigDesc != nullptr && from->ri_TrigDesc->trig_update_after_row) {
        ExecARUpdateTriggers(estate_, statement_->rootResultRelInfo, from, to, &old_place, nullptr, row, NIL, nullptr,
                             true);
    }
    if (!pg::kReturningSeesOldRow || to->ri_projectReturning == nullptr) {
        return returning(to, nullptr, row);
    }

    TupleTableSlot* old_row = fetch(from->ri_RelationDesc, old_place, ExecGetTriggerOldSlot(estate_, from));
    const AttrMap* map = pg::in_context(GetPerTupleMemoryContext(estate_), [&] {
        return pg::attribute_map_if_needed(RelationGetDescr(from->ri_RelationDesc),
                                           RelationGetDescr(to->ri_RelationDesc));
    });
    if (map != nullptr) {
        old_row = execute_attr_map_slot(const_cast<AttrMap*>(map), old_row, ExecGetTriggerOldSlot(estate_, to));
        old_row->tts_tableOid = RelationGetRelid(from->ri_RelationDesc);
        old_row->tts_tid = old_place;
    }
    return returning(to, old_row, row);
}

}  // namespace braid::write
