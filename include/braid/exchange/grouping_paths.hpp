#pragma once

#include "braid/exchange/exchange_paths.hpp"
#include "braid/pg/partial_aggregates.hpp"

// What the paths for aggregates have in common.
namespace braid::exchange {

// The server charges nothing for the sort inside an aggregate, so sharing it out would look like no gain. A loop is
// credited with all of it but the share that is left to its busiest participant.
void credit_inner_sorts(PlannerInfo* root, Path* loop, const Path* input, double groups, double share_left);

Path* sorted(PlannerInfo* root, RelOptInfo* rel, Path* path, List* order);
// Others, such as array_agg(DISTINCT x), would show the order of the values.
bool ignores_order(const Aggref* call);
bool can_combine(const Aggref* call);

void add_grouping_sets_path(PlannerInfo* root, Path* input, RelOptInfo* output, const GroupPathExtraData* extra);
void add_several_values_path(PlannerInfo* root, Path* input, RelOptInfo* output, const GroupPathExtraData* extra);
void add_spread_values_path(PlannerInfo* root, Path* input, RelOptInfo* output, const GroupPathExtraData* extra);

}  // namespace braid::exchange
