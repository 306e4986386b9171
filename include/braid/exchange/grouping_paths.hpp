#pragma once

#include "braid/exchange/exchange_paths.hpp"

// What the paths for aggregates have in common.
namespace braid::exchange {

// The server charges nothing for the sort inside an aggregate, so sharing it out would look like no gain. A loop is
// credited with all of it but the share that is left to its busiest participant.
void credit_inner_sorts(PlannerInfo* root, Path* loop, const Path* input, double groups, double share_left);

Path* sorted(PlannerInfo* root, RelOptInfo* rel, Path* path, List* order);
double groups_of(PlannerInfo* root, List* clauses, double rows);
AggClauseCosts costs_of(PlannerInfo* root, AggSplit split);

void add_spread_values_path(PlannerInfo* root, Path* input, RelOptInfo* output, const GroupPathExtraData* extra);

}  // namespace braid::exchange
