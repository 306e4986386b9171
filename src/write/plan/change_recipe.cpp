#include "braid/write/plan/change_recipe.hpp"

#include "braid/pg/compat.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/planner_compat.hpp"

namespace braid::write {
namespace {

// Renumbers the columns of one relation in expressions and actions, as ExecInitPartitionInfo() does.
class ColumnMap {
public:
    ColumnMap(Relation from, Relation to)
        : map_(pg::attribute_map(RelationGetDescr(to), RelationGetDescr(from))), row_type_(to->rd_rel->reltype) {}

    [[nodiscard]] List* in_expressions(const List* expressions, int relation) const {
        bool has_whole_row = false;
        return castNode(List,
                        map_variable_attnos(pg::as_node(expressions), relation, 0, map_, row_type_, &has_whole_row));
    }

    [[nodiscard]] List* in_actions(const List* actions, int relation) const {
        List* mapped = in_expressions(actions, relation);
        for (MergeAction* action : pg::each<MergeAction*>(mapped)) {
            for (const int column : pg::each<int>(std::exchange(action->updateColnos, NIL))) {
                action->updateColnos = lappend_int(action->updateColnos, map_->attnums[column - 1]);
            }
        }
        return mapped;
    }

private:
    const AttrMap* map_;
    Oid row_type_;
};

// The plan has a copy of its expressions for each result relation. The first one serves for all.
List* for_target(ModifyTableState* statement, const List* of_first, bool are_actions) {
    const ResultRelInfo* root = statement->rootResultRelInfo;
    const int first = linitial_int(castNode(ModifyTable, statement->ps.plan)->resultRelations);
    if (of_first == NIL || std::cmp_equal(first, root->ri_RangeTableIndex)) {
        return pg::copy_node(of_first);
    }
    Relation leaf = table_open(exec_rt_fetch(first, statement->ps.state)->relid, RowExclusiveLock);
    const ColumnMap map(leaf, root->ri_RelationDesc);
    table_close(leaf, NoLock);
    List* mapped = are_actions ? map.in_actions(of_first, first) : map.in_expressions(of_first, first);
    ChangeVarNodes(pg::as_node(mapped), first, static_cast<int>(root->ri_RangeTableIndex), 0);
    return mapped;
}

Node* with_values_of_parameters(Node* node, void* context) {
    if (node == nullptr || !IsA(node, Param) || castNode(Param, node)->paramkind != PARAM_EXTERN) {
        return pg::mutate_children(node, with_values_of_parameters, context);
    }
    Param* parameter = castNode(Param, node);
    Const* value = makeNullConst(parameter->paramtype, parameter->paramtypmod, parameter->paramcollid);
    const Datum given =
        ExecEvalExpr(ExecInitExpr(&parameter->xpr, nullptr), static_cast<ExprContext*>(context), &value->constisnull);
    if (!value->constisnull) {
        value->constvalue = value->constlen == -1 ? PointerGetDatum(PG_DETOAST_DATUM_COPY(given))
                                                  : datumCopy(given, value->constbyval, value->constlen);
    }
    return pg::as_node(value);
}

List* one_action(CmdType command, Node* condition, List* values, List* columns) {
    MergeAction* action = makeNode(MergeAction);
    action->commandType = command;
    action->qual = condition;
    action->targetList = values;
    action->updateColnos = columns;
    return pg::list_of({action});
}

// An UPDATE's source has computed the new values.
List* values_from(const List* source_columns) {
    List* values = NIL;
    for (TargetEntry* column : pg::each<TargetEntry*>(source_columns)) {
        if (!column->resjunk) {
            values = lappend(values, makeTargetEntry(&makeVarFromTargetEntry(INNER_VAR, column)->xpr, column->resno,
                                                     nullptr, false));
        }
    }
    return values;
}

List* actions_of(const ModifyTable* plan) {
    switch (plan->operation) {
        case CMD_UPDATE:
            return one_action(CMD_UPDATE, nullptr, values_from(outerPlan(plan)->targetlist),
                              static_cast<List*>(linitial(plan->updateColnosLists)));
        case CMD_DELETE:
            return one_action(CMD_DELETE, nullptr, NIL, NIL);
        case CMD_MERGE:
            return static_cast<List*>(linitial(plan->mergeActionLists));
        default:
            return plan->onConflictAction == ONCONFLICT_UPDATE
                       ? one_action(CMD_UPDATE, plan->onConflictWhere, plan->onConflictSet, plan->onConflictCols)
                       : NIL;
    }
}

}  // namespace

ChangeRecipe ChangeRecipe::of(ModifyTableState* statement) {
    const auto* plan = castNode(ModifyTable, statement->ps.plan);
    const auto prepared = [&](const List* expressions, bool are_actions) {
        Node* mapped = pg::as_node(for_target(statement, expressions, are_actions));
        return castNode(List, with_values_of_parameters(mapped, GetPerTupleExprContext(statement->ps.state)));
    };

    ChangeRecipe recipe{};
    recipe.operation = plan->operation;
    for (TargetEntry* column : pg::each<TargetEntry*>(outerPlan(plan)->targetlist)) {
        const Node* value = pg::as_node(column->expr);
        recipe.source_columns = lappend(recipe.source_columns, column = flatCopyTargetEntry(column));
        column->expr = &makeNullConst(exprType(value), exprTypmod(value), exprCollation(value))->xpr;
    }
    for (MergeAction* action : pg::each<MergeAction*>(prepared(actions_of(plan), true))) {
        const pg::MergeCase when = plan->operation == CMD_MERGE ? pg::case_of(action) : pg::MergeCase::Matched;
        List*& actions = when == pg::MergeCase::Matched        ? recipe.matched
                         : when == pg::MergeCase::OnlyInTarget ? recipe.only_in_target
                                                               : recipe.only_in_source;
        actions = lappend(actions, action);
    }
    recipe.join_condition = prepared(pg::merge_join_condition(plan), false);
    for (WithCheckOption* option : pg::each<WithCheckOption*>(check_options_of(statement))) {
        if (option->kind != WCO_VIEW_CHECK && option->kind != WCO_RLS_INSERT_CHECK) {
            recipe.policies = lappend(recipe.policies, option);
        }
    }
    return recipe;
}

RowEvents ChangeRecipe::events_of(const ModifyTable* plan) {
    RowEvents events{plan->operation == CMD_INSERT};
    for (const MergeAction* action : pg::each<const MergeAction*>(actions_of(plan))) {
        events.inserts = events.inserts || action->commandType == CMD_INSERT;
        events.updates = events.updates || action->commandType == CMD_UPDATE;
        events.deletes = events.deletes || action->commandType == CMD_DELETE;
    }
    // A row that moves to another partition is deleted and inserted.
    if (plan->partColsUpdated && events.updates) {
        events.inserts = events.deletes = true;
    }
    return events;
}

ChangeRecipe ChangeRecipe::for_leaf(Relation leaf, Relation target, Index target_index) const {
    const ColumnMap map(target, leaf);
    const auto relation = static_cast<int>(target_index);
    ChangeRecipe recipe = *this;
    recipe.matched =
        map.in_actions(operation == CMD_INSERT ? map.in_expressions(matched, INNER_VAR) : matched, relation);
    recipe.only_in_target = map.in_actions(only_in_target, relation);
    recipe.join_condition = map.in_expressions(join_condition, relation);
    recipe.policies = map.in_expressions(policies, relation);
    return recipe;
}

const char* ChangeRecipe::to_text() const {
    return nodeToString(pg::list_of(
        {makeInteger(operation), source_columns, matched, only_in_target, only_in_source, join_condition, policies}));
}

ChangeRecipe ChangeRecipe::from_text(const char* text) {
    const auto* parts = static_cast<const List*>(stringToNode(text));
    const auto list = [&](int position) { return static_cast<List*>(list_nth(parts, position)); };
    return {static_cast<CmdType>(intVal(linitial(parts))), list(1), list(2), list(3), list(4), list(5), list(6)};
}

List* check_options_of(ModifyTableState* statement) {
    const List* lists = castNode(ModifyTable, statement->ps.plan)->withCheckOptionLists;
    return lists != NIL ? for_target(statement, static_cast<const List*>(linitial(lists)), false) : NIL;
}

bool can_be_sent_to_writers(const List* expressions) {
    return !pg::has_node(expressions, [](Node* node) {
        return IsA(node, SubPlan) || IsA(node, AlternativeSubPlan) || IsA(node, Param);
    });
}

}  // namespace braid::write
