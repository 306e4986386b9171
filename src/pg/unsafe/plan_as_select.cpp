// standard_planner() considers parallel paths only for a SELECT. So the query goes in labelled as one, and gets its own
// label back once the planner has started on paths. grouping_planner() then adds ModifyTable as usual.

#include "braid/pg/unsafe/plan_as_select.hpp"

namespace braid::pg {
namespace {

Query* relabelled = nullptr;
set_rel_pathlist_hook_type previous_rel_hook = nullptr;

// Identifies the change that is being planned.
ParamListInfo parameters_of_change = nullptr;
get_relation_info_hook_type previous_info_hook = nullptr;

// The planner adds a change's row identity by the query's label, before any hook runs. So this undoes its decision
// instead, at the first table. It then checks each expression by itself, and keeps in the leader what is not safe.
void allow_parallel_paths(PlannerInfo* root, Oid table, bool is_parent, RelOptInfo* rel) {
    if (parameters_of_change != nullptr && root->glob->boundParams == parameters_of_change) {
        root->glob->parallelModeOK = true;
        root->glob->maxParallelHazard = PROPARALLEL_RESTRICTED;
    }
    if (previous_info_hook != nullptr) {
        previous_info_hook(root, table, is_parent, rel);
    }
}

void restore_label(PlannerInfo* root, RelOptInfo* rel, Index index, RangeTblEntry* entry) {
    if (is_planned_as_select(root) && root->parse->commandType == CMD_SELECT) {
        root->parse->commandType = CMD_INSERT;
        relabelled->commandType = CMD_INSERT;  // on 18 the planner may be working on a copy
    }
    if (previous_rel_hook != nullptr) {
        previous_rel_hook(root, rel, index, entry);
    }
}

}  // namespace

void expand_target_list(Query* query) {
    PlannerInfo* root = makeNode(PlannerInfo);
    root->parse = query;
    root->glob = makeNode(PlannerGlobal);
    preprocess_targetlist(root);
    query->targetList = root->processed_tlist;
}

// A function that runs during planning can plan other queries. Only ours both writes a table and may be parallel.
bool is_planned_as_select(const PlannerInfo* root) {
    return (relabelled != nullptr || parameters_of_change != nullptr) && root->parent_root == nullptr &&
           root->parse->resultRelation != 0 && root->glob->parallelModeOK;
}

PlannedStmt* plan_as_select(const PlannerCall& call) {
    Assert(call.query->commandType == CMD_INSERT && !call.query->hasModifyingCTE);
    call.query->commandType = CMD_SELECT;
    call.query->queryId = 0;  // or statistics would count the statement as planned twice

    Query* const outer = std::exchange(relabelled, call.query);
    PlannedStmt* volatile planned = nullptr;
    PG_TRY();
    { planned = call.planner(call.query, call.text, call.options, call.parameters); }
    PG_FINALLY();
    { relabelled = outer; }
    PG_END_TRY();
    return planned;
}

PlannedStmt* plan_change_in_parallel(const PlannerCall& call) {
    Assert(call.query->resultRelation != 0 && !call.query->hasModifyingCTE && call.parameters != nullptr);
    call.query->queryId = 0;
    ParamListInfo outer = std::exchange(parameters_of_change, call.parameters);
    PlannedStmt* volatile planned = nullptr;
    PG_TRY();
    { planned = call.planner(call.query, call.text, call.options, call.parameters); }
    PG_FINALLY();
    { parameters_of_change = outer; }
    PG_END_TRY();
    return planned;
}

void install_planning_as_select() {
    previous_rel_hook = std::exchange(set_rel_pathlist_hook, restore_label);
    previous_info_hook = std::exchange(get_relation_info_hook, allow_parallel_paths);
}

}  // namespace braid::pg
