// standard_planner() considers parallel paths only for a SELECT. So the query goes in labelled as one, and gets its own
// label back once the planner has started on paths. grouping_planner() then adds ModifyTable as usual.

#include "braid/pg/unsafe/plan_as_select.hpp"

namespace braid::pg {
namespace {

Query* relabelled = nullptr;
set_rel_pathlist_hook_type previous_rel_hook = nullptr;

void restore_label(PlannerInfo* root, RelOptInfo* rel, Index index, RangeTblEntry* entry) {
    if (is_planned_as_select(root)) {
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
    return relabelled != nullptr && root->parent_root == nullptr && root->parse->resultRelation != 0 &&
           root->glob->parallelModeOK;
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

void install_planning_as_select() { previous_rel_hook = std::exchange(set_rel_pathlist_hook, restore_label); }

}  // namespace braid::pg
