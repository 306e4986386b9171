#pragma once

#include "braid/pg/server.hpp"

namespace braid::pg {

struct PlannerCall {
    planner_hook_type planner;
    Query* query;
    const char* text;
    int options;
    ParamListInfo parameters;
};

// Gives an INSERT an entry for each of the table's columns, which the planner does not do for a SELECT. An omitted
// domain column must still be checked.
void expand_target_list(Query* query);

// Plans an INSERT, its target list expanded, with the parallel paths that its source would get as a SELECT. The query
// is used up. The caller must not run the result as it is, since the executor would enter parallel mode before the
// statement has a transaction id.
PlannedStmt* plan_as_select(const PlannerCall& call);

// The same for an UPDATE, DELETE or MERGE, which keeps its label. Its parameters must not be null.
PlannedStmt* plan_change_in_parallel(const PlannerCall& call);

// For planner hooks: whether this is the top level of that statement.
bool is_planned_as_select(const PlannerInfo* root);

void install_planning_as_select();

}  // namespace braid::pg
