// The parts of a path that aggregates in two steps.
#pragma once

#include "braid/pg/server.hpp"

namespace braid::pg {

// The group's keys, and what the final step needs to compute the rest.
PathTarget* partial_target(PlannerInfo* root, const PathTarget* final, Node* having);

double groups_of(PlannerInfo* root, List* clauses, double rows);
AggClauseCosts costs_of(PlannerInfo* root, AggSplit split);

// These hash the query's own groups, if it has any.
Path* partial_aggregate(PlannerInfo* root, RelOptInfo* output, Path* input, Node* having, double groups);
Path* final_aggregate(PlannerInfo* root, RelOptInfo* output, Path* input, Node* having, double groups);

}  // namespace braid::pg
