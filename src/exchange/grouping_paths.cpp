// Paths for GROUP BY and DISTINCT, in which each bucket holds whole groups.

#include "braid/exchange/grouping_paths.hpp"

#include "braid/pg/nodes.hpp"
#include "braid/pg/planner_compat.hpp"

namespace braid::exchange {
namespace {

Path* cheaper(Path* a, Path* b) { return a == nullptr || (b != nullptr && b->total_cost < a->total_cost) ? b : a; }

// REFRESH CONCURRENTLY goes on to sort the view's rows twice, which is several times quicker if they are in order. So
// the query of a large materialized view keeps the order that stock's plan gives it.
bool keeps_order(const PlannerInfo* root, const RelOptInfo* output) {
    constexpr double kRowsWorthOrdering = 10'000;
    const auto* stock = output->pathlist != NIL ? static_cast<Path*>(linitial(output->pathlist)) : nullptr;
    return root->parent_root == nullptr && InSecurityRestrictedOperation() && stock != nullptr &&
           stock->pathkeys != NIL && stock->rows >= kRowsWorthOrdering;
}

void offer_groups(PlannerInfo* root, RelOptInfo* output, Path* loop, List* clauses) {
    const auto* stock = static_cast<Path*>(linitial(output->pathlist));
    if (!keeps_order(root, output) || !grouping_is_sortable(clauses)) {
        offer(root, output, loop, stock->rows);
        return;
    }
    add_path(output, sorted(root, output, make_gather_path(root, output, loop, stock->rows),
                            make_pathkeys_for_sortclauses(root, clauses, root->processed_tlist)));
}

// It runs only if the groups prove to be few, whatever the estimate.
Path* aggregate_in_two_steps(PlannerInfo* root, const Path* input, RelOptInfo* output, Node* having,
                             const Division& division) {
    constexpr double kFewGroups = 1000;
    Path* partial = pg::partial_aggregate(root, output, make_bypass_path(input), having, kFewGroups);
    Path* exchange =
        make_exchange_path(partial, Keys::of_clauses(pg::group_clauses(root), root->processed_tlist), division);
    return pg::final_aggregate(root, output, exchange, having, clamp_row_est(kFewGroups / division.buckets));
}

void add_whole_groups_path(PlannerInfo* root, Path* input, RelOptInfo* output, const GroupPathExtraData* extra) {
    List* clauses = pg::group_clauses(root);
    Keys keys = Keys::of_clauses(clauses, root->processed_tlist);
    if (keys.values == NIL || output->pathlist == NIL) {
        return;
    }
    const Division division = Division::of(root, input, keys);
    const double groups = clamp_row_est(pg::groups_of(root, clauses, total_rows(input)) / division.filled_buckets);
    const AggClauseCosts costs = pg::costs_of(root, AGGSPLIT_SIMPLE);
    const bool can_hash = (extra->flags & GROUPING_CAN_USE_HASH) != 0 && enable_hashagg;
    // A sub-query cannot be in two places of a plan.
    keys.may_be_bypassed = can_hash && (extra->flags & GROUPING_CAN_PARTIAL_AGG) != 0 &&
                           !contain_subplans(pg::as_node(pg::list_of({output->reltarget->exprs, extra->havingQual})));
    Path* exchange = make_exchange_path(input, keys, division);
    const auto aggregate = [&](Path* rows, AggStrategy strategy) {
        return &create_agg_path(root, output, rows, output->reltarget, strategy, AGGSPLIT_SIMPLE, clauses,
                                reinterpret_cast<List*>(extra->havingQual), &costs, groups)
                    ->path;
    };
    const bool can_sort = (extra->flags & GROUPING_CAN_USE_SORT) != 0 && enable_sort;
    if (Path* body =
            cheaper(can_hash ? aggregate(exchange, AGG_HASHED) : nullptr,
                    can_sort ? aggregate(sorted(root, output, exchange, root->group_pathkeys), AGG_SORTED) : nullptr)) {
        Path* loop = make_loop_path(output, body, exchange->total_cost, division);
        if (keys.may_be_bypassed) {
            add_second_plan(loop, aggregate_in_two_steps(root, input, output, extra->havingQual, division));
        }
        credit_inner_sorts(root, loop, input, groups * division.filled_buckets, division.busiest_share);
        offer_groups(root, output, loop, clauses);
    }
}

}  // namespace

void credit_inner_sorts(PlannerInfo* root, Path* loop, const Path* input, double groups, double share_left) {
    const double rows = total_rows(input);
    const Cost sorting = pg::aggregates_that_sort(root) * 2 * cpu_operator_cost * rows * std::log2(1 + rows / groups);
    const Cost floor = std::min(loop->total_cost, input->total_cost);
    loop->total_cost = std::max(floor, loop->total_cost - sorting * (1 - share_left));
    loop->startup_cost = std::min(loop->startup_cost, loop->total_cost);
}

Path* sorted(PlannerInfo* root, RelOptInfo* rel, Path* path, List* order) {
    return order == NIL ? path : &create_sort_path(root, rel, path, order, -1)->path;
}

void add_grouping_paths(PlannerInfo* root, RelOptInfo* input_rel, RelOptInfo* output, const GroupPathExtraData* extra) {
    Path* input = partial_input(input_rel);
    if (input == nullptr || extra == nullptr || !output->consider_parallel ||
        !is_fit_for_workers(root, pg::list_of({output->reltarget->exprs, extra->havingQual}))) {
        return;
    }
    if (root->parse->groupingSets != NIL) {
        add_grouping_sets_path(root, input, output, extra);
        return;
    }
    const bool may_shuffle = !keeps_order(root, output);
    add_whole_groups_path(root, input, output, extra);
    if (may_shuffle) {
        add_several_values_path(root, input, output, extra);
        add_spread_values_path(root, input, output, extra);
    }
}

void add_distinct_paths(PlannerInfo* root, RelOptInfo* input_rel, RelOptInfo* output) {
    Path* input = partial_input(input_rel);
    List* clauses = root->parse->distinctClause;
    if (input == nullptr || !output->consider_parallel ||
        contain_volatile_functions(pg::as_node(input->pathtarget->exprs))) {
        return;
    }
    Keys keys = Keys::of_clauses(clauses, root->processed_tlist);
    keys.ignores_duplicates = true;
    keys.group_columns = root->parse->hasDistinctOn ? list_length(root->distinct_pathkeys) : 0;
    const bool can_hash = !root->parse->hasDistinctOn && grouping_is_hashable(clauses) && enable_hashagg;
    if (keys.values == NIL || (!can_hash && (root->distinct_pathkeys == NIL || !enable_sort))) {
        return;
    }
    const Division division = Division::of(root, input, keys);
    const double rows = static_cast<Path*>(linitial(output->pathlist))->rows;
    const double groups = clamp_row_est(rows / division.filled_buckets);
    Path* exchange = make_exchange_path(input, keys, division);
    // ORDER BY says which row of each group DISTINCT ON keeps.
    List* order = list_length(root->sort_pathkeys) > list_length(root->distinct_pathkeys) ? root->sort_pathkeys
                                                                                          : root->distinct_pathkeys;
    Path* body = can_hash ? &create_agg_path(root, output, exchange, input->pathtarget, AGG_HASHED, AGGSPLIT_SIMPLE,
                                             clauses, NIL, nullptr, groups)
                                 ->path
                          : &create_upper_unique_path(root, output, sorted(root, output, exchange, order),
                                                      list_length(root->distinct_pathkeys), groups)
                                 ->path;
    offer_groups(root, output, make_loop_path(output, body, exchange->total_cost, division), clauses);
}

}  // namespace braid::exchange
