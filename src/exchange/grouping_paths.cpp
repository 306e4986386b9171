// Paths for GROUP BY and DISTINCT, in which each bucket holds whole groups.

#include "braid/exchange/exchange_paths.hpp"
#include "braid/pg/catalog.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/planner_compat.hpp"

namespace braid::exchange {
namespace {

// The server charges nothing for the sort inside an aggregate, so sharing it out would look like no gain. These paths
// are credited with what the other participants take of it.
void credit_inner_sorts(PlannerInfo* root, Path* loop, const Path* input, double groups, const Division& division) {
    const double rows = total_rows(input);
    const Cost sorting = pg::aggregates_that_sort(root) * 2 * cpu_operator_cost * rows * std::log2(1 + rows / groups);
    const Cost floor = std::min(loop->total_cost, input->total_cost);
    loop->total_cost = std::max(floor, loop->total_cost - sorting * (1 - division.busiest_share));
    loop->startup_cost = std::min(loop->startup_cost, loop->total_cost);
}

Path* cheaper(Path* a, Path* b) { return a == nullptr || (b != nullptr && b->total_cost < a->total_cost) ? b : a; }

Path* sorted(PlannerInfo* root, RelOptInfo* rel, Path* path, List* order) {
    return order == NIL ? path : &create_sort_path(root, rel, path, order, -1)->path;
}

double groups_of(PlannerInfo* root, List* clauses, double rows) {
    List* values = get_sortgrouplist_exprs(clauses, root->processed_tlist);
    return clauses == NIL ? 1 : estimate_num_groups(root, values, rows, nullptr, nullptr);
}

AggClauseCosts costs_of(PlannerInfo* root, AggSplit split) {
    AggClauseCosts costs{};
    get_agg_clause_costs(root, split, &costs);
    return costs;
}

void add_whole_groups_path(PlannerInfo* root, Path* input, RelOptInfo* output, const GroupPathExtraData* extra) {
    List* clauses = pg::group_clauses(root);
    const Keys keys = Keys::of_clauses(clauses, root->processed_tlist);
    if (keys.values == NIL) {
        return;
    }
    const Division division = Division::of(root, input, keys);
    const double groups = clamp_row_est(groups_of(root, clauses, total_rows(input)) / division.filled_buckets);
    const AggClauseCosts costs = costs_of(root, AGGSPLIT_SIMPLE);
    Path* exchange = make_exchange_path(input, keys, division);
    const auto aggregate = [&](Path* rows, AggStrategy strategy) {
        return &create_agg_path(root, output, rows, output->reltarget, strategy, AGGSPLIT_SIMPLE, clauses,
                                reinterpret_cast<List*>(extra->havingQual), &costs, groups)
                    ->path;
    };
    const bool can_hash = (extra->flags & GROUPING_CAN_USE_HASH) != 0 && enable_hashagg;
    const bool can_sort = (extra->flags & GROUPING_CAN_USE_SORT) != 0 && enable_sort;
    if (Path* body =
            cheaper(can_hash ? aggregate(exchange, AGG_HASHED) : nullptr,
                    can_sort ? aggregate(sorted(root, output, exchange, root->group_pathkeys), AGG_SORTED) : nullptr)) {
        Path* loop = make_loop_path(output, body, exchange->total_cost, division);
        credit_inner_sorts(root, loop, input, groups * division.filled_buckets, division);
        offer(root, output, loop, body->rows * division.filled_buckets);
    }
}

// Others, such as array_agg(DISTINCT x), would show the order of the values.
bool ignores_order(const Aggref* call) {
    constexpr std::array<std::string_view, 5> kNames{"count", "sum", "avg", "min", "max"};
    return call->aggfnoid < FirstNormalObjectId &&
           std::ranges::find(kNames, get_func_name(call->aggfnoid)) != kNames.end();
}

bool can_combine(const Aggref* call) {
    bool can = false;
    pg::with_cached_row<Form_pg_aggregate>(AGGFNOID, call->aggfnoid, [&](HeapTuple /*row*/, Form_pg_aggregate form) {
        can = OidIsValid(form->aggcombinefn) && (form->aggtranstype != INTERNALOID || OidIsValid(form->aggserialfn));
    });
    return can;
}

bool has_filtered_aggregate(const List* columns) {
    for (const Aggref* call : pg::each<const Aggref*>(columns)) {
        if (IsA(call, Aggref) && call->aggfilter != nullptr) {
            return true;
        }
    }
    return false;
}

// The aggregate whose DISTINCT argument all others share, provided that each can be computed in parts.
const Aggref* sole_distinct_aggregate(const List* columns) {
    const Aggref* found = nullptr;
    for (const Aggref* call : pg::each<const Aggref*>(columns)) {
        if (!IsA(call, Aggref)) {
            continue;
        }
        if (!ignores_order(call) || call->aggorder != NIL || !can_combine(call)) {
            return nullptr;
        }
        if (call->aggdistinct != NIL) {
            if (found != nullptr && !(equal(call->args, found->args) && equal(call->aggdistinct, found->aggdistinct))) {
                return nullptr;
            }
            found = call;
        }
    }
    return found;
}

// The group's keys, and what the final step needs to compute the rest.
PathTarget* partial_target(PlannerInfo* root, const PathTarget* final, Node* having) {
    PathTarget* target = create_empty_pathtarget();
    List* others = having != nullptr ? pg::list_of({having}) : NIL;
    for (int i = 0; i < list_length(final->exprs); ++i) {
        auto* column = static_cast<Expr*>(list_nth(final->exprs, i));
        const Index reference = get_pathtarget_sortgroupref(final, i);
        if (reference != 0 && get_sortgroupref_clause_noerr(reference, pg::group_clauses(root)) != nullptr) {
            add_column_to_pathtarget(target, column, reference);
        } else {
            others = lappend(others, column);
        }
    }
    add_new_columns_to_pathtarget(
        target, pull_var_clause(pg::as_node(others),
                                PVC_INCLUDE_AGGREGATES | PVC_RECURSE_WINDOWFUNCS | PVC_INCLUDE_PLACEHOLDERS));
    for (int i = 0; i < list_length(target->exprs); ++i) {
        void*& column = list_nth_cell(target->exprs, i)->ptr_value;
        if (IsA(column, Aggref)) {
            column = pg::make<Aggref>(*static_cast<Aggref*>(column));
            mark_partial_aggref(static_cast<Aggref*>(column), AGGSPLIT_INITIAL_SERIAL);
        }
    }
    return set_pathtarget_cost_width(root, target);
}

// Spreads the rows by the distinct value. No value is then in two buckets, so each bucket's result is a true
// partial one. This serves a query with few groups, one huge group, or none.
void add_spread_values_path(PlannerInfo* root, Path* input, RelOptInfo* output, const GroupPathExtraData* extra) {
    List* clauses = pg::group_clauses(root);
    if (root->numOrderedAggs == 0 || (clauses == NIL) != (root->parse->groupClause == NIL) || !enable_sort ||
        !grouping_is_sortable(clauses) || !grouping_is_hashable(clauses)) {
        return;
    }
    PathTarget* target = partial_target(root, output->reltarget, extra->havingQual);
    const Aggref* call = sole_distinct_aggregate(target->exprs);
    // A FILTER may be there to keep some rows from the argument, which the exchange would compute for all of them.
    Keys keys = call != nullptr ? Keys::of_clauses(call->aggdistinct, call->args) : Keys{};
    if (keys.values == NIL || (has_filtered_aggregate(target->exprs) && !IsA(linitial(keys.values), Var))) {
        return;
    }
    const Division division = Division::of(root, input, keys);
    const double groups = groups_of(root, clauses, total_rows(input));
    const AggClauseCosts partial_costs = costs_of(root, AGGSPLIT_INITIAL_SERIAL);
    const AggClauseCosts final_costs = costs_of(root, AGGSPLIT_FINAL_DESERIAL);

    Path* exchange = make_exchange_path(input, keys, division);
    Path* body = &create_agg_path(root, output, sorted(root, output, exchange, root->group_pathkeys), target,
                                  clauses == NIL ? AGG_PLAIN : AGG_SORTED, AGGSPLIT_INITIAL_SERIAL, clauses, NIL,
                                  &partial_costs, std::min(groups, exchange->rows))
                      ->path;
    Path* loop = make_loop_path(output, body, exchange->total_cost, division);
    credit_inner_sorts(root, loop, input, groups, division);
    Path* gather = make_gather_path(root, output, loop, body->rows * division.filled_buckets);
    Path* final = &create_agg_path(root, output, gather, output->reltarget, clauses == NIL ? AGG_PLAIN : AGG_HASHED,
                                   AGGSPLIT_FINAL_DESERIAL, clauses, reinterpret_cast<List*>(extra->havingQual),
                                   &final_costs, groups)
                       ->path;
    add_path(output, final);
}

}  // namespace

void add_grouping_paths(PlannerInfo* root, RelOptInfo* input_rel, RelOptInfo* output, const GroupPathExtraData* extra) {
    Path* input = partial_input(input_rel);
    if (input == nullptr || extra == nullptr || !output->consider_parallel || root->parse->groupingSets != NIL ||
        !is_fit_for_workers(root, pg::list_of({output->reltarget->exprs, extra->havingQual}))) {
        return;
    }
    add_whole_groups_path(root, input, output, extra);
    add_spread_values_path(root, input, output, extra);
}

void add_distinct_paths(PlannerInfo* root, RelOptInfo* input_rel, RelOptInfo* output) {
    Path* input = partial_input(input_rel);
    List* clauses = root->parse->distinctClause;
    if (input == nullptr || !output->consider_parallel ||
        contain_volatile_functions(pg::as_node(input->pathtarget->exprs))) {
        return;
    }
    const Keys keys = Keys::of_clauses(clauses, root->processed_tlist);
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
    offer(root, output, make_loop_path(output, body, exchange->total_cost, division), rows);
}

void finish_distinct_aggregates(PlannedStmt* statement) {
    pg::visit_plans(statement, [](Plan** place) {
        if (!IsA(*place, Agg) || castNode(Agg, *place)->aggsplit != AGGSPLIT_FINAL_DESERIAL) {
            return;
        }
        pg::visit_nodes(pg::as_node(pg::list_of({(*place)->targetlist, (*place)->qual})), [](Node* node) {
            if (IsA(node, Aggref)) {
                pg::drop_distinct(castNode(Aggref, node));
            }
            return true;
        });
    });
}

}  // namespace braid::exchange
