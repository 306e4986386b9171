// A path for DISTINCT aggregates that spreads the rows by the distinct value. No value is then in two buckets, so each
// bucket's result is a true partial one. This serves a query with few groups, one huge group, or none.

#include "braid/exchange/grouping_paths.hpp"
#include "braid/pg/catalog.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/planner_compat.hpp"

namespace braid::exchange {
namespace {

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

Node* without_distinct(Node* node, void* context = nullptr) {
    if (node == nullptr || !IsA(node, Aggref)) {
        return pg::mutate_children(node, without_distinct, context);
    }
    auto* call = pg::make<Aggref>(*castNode(Aggref, node));
    pg::drop_distinct(call);
    return pg::as_node(call);
}

PathTarget* without_distinct(PathTarget* target) {
    PathTarget* copy = copy_pathtarget(target);
    copy->exprs = castNode(List, without_distinct(pg::as_node(target->exprs)));
    return copy;
}

bool needs_only_distinct_values(const PathTarget* target) {
    for (int i = 0; i < list_length(target->exprs); ++i) {
        const auto* call = static_cast<const Aggref*>(list_nth(target->exprs, i));
        const bool is_distinct = IsA(call, Aggref) && call->aggdistinct != NIL && call->aggfilter == nullptr;
        if (!is_distinct && get_pathtarget_sortgroupref(target, i) == 0) {
            return false;
        }
    }
    return true;
}

// A group's keys followed by the distinct value.
struct Pairs {
    PathTarget* target;
    List* clauses;

    static Pairs of(PlannerInfo* root, const PathTarget* partial, const Aggref* call) {
        PathTarget* target = create_empty_pathtarget();
        auto* by_value = pg::make<SortGroupClause>(*linitial_node(SortGroupClause, call->aggdistinct));
        by_value->tleSortGroupRef = 1;
        for (int i = 0; i < list_length(partial->exprs); ++i) {
            if (const Index reference = get_pathtarget_sortgroupref(partial, i); reference != 0) {
                add_column_to_pathtarget(target, static_cast<Expr*>(list_nth(partial->exprs, i)), reference);
                by_value->tleSortGroupRef = std::max(by_value->tleSortGroupRef, reference + 1);
            }
        }
        add_column_to_pathtarget(target, linitial_node(TargetEntry, call->args)->expr, by_value->tleSortGroupRef);
        return {set_pathtarget_cost_width(root, target), lappend(list_copy(pg::group_clauses(root)), by_value)};
    }
};

// Where only the distinct pairs matter, a hash table finds them faster than the aggregates' own sorts.
Path* drop_duplicates(PlannerInfo* root, RelOptInfo* rel, Path* exchange, const Pairs& pairs,
                      const Division& division) {
    const double rows = exchange->rows * division.filled_buckets;
    const double count = estimate_num_groups(root, pairs.target->exprs, rows, nullptr, nullptr);
    return &create_agg_path(root, rel, exchange, pairs.target, AGG_HASHED, AGGSPLIT_SIMPLE, pairs.clauses, NIL, nullptr,
                            clamp_row_est(count / division.filled_buckets))
                ->path;
}

}  // namespace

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

void add_spread_values_path(PlannerInfo* root, Path* input, RelOptInfo* output, const GroupPathExtraData* extra) {
    List* clauses = pg::group_clauses(root);
    if (root->numOrderedAggs == 0 || (clauses == NIL) != (root->parse->groupClause == NIL) || !enable_sort ||
        !grouping_is_sortable(clauses) || !grouping_is_hashable(clauses)) {
        return;
    }
    PathTarget* target = pg::partial_target(root, output->reltarget, extra->havingQual);
    const Aggref* call = sole_distinct_aggregate(target->exprs);
    // A FILTER may be there to keep some rows from the argument, which the exchange would compute for all of them.
    Keys keys = call != nullptr ? Keys::of_clauses(call->aggdistinct, call->args) : Keys{};
    if (keys.values == NIL || (has_filtered_aggregate(target->exprs) && !IsA(linitial(keys.values), Var))) {
        return;
    }
    const bool hashes = enable_hashagg && needs_only_distinct_values(target);
    const Pairs pairs = Pairs::of(root, target, call);
    if (hashes) {
        input = &create_projection_path(root, input->parent, input, pairs.target)->path;
    }
    keys.ignores_duplicates = hashes;
    keys.drops_duplicates = hashes && are_equal_by_bytes(pairs.target, pairs.clauses);
    const Division division = Division::of(root, input, keys);
    const double groups = pg::groups_of(root, clauses, total_rows(input));
    const AggClauseCosts partial_costs = pg::costs_of(root, AGGSPLIT_INITIAL_SERIAL);
    const AggClauseCosts final_costs = pg::costs_of(root, AGGSPLIT_FINAL_DESERIAL);
    const auto strategy = [&](bool hashed) { return clauses == NIL ? AGG_PLAIN : hashed ? AGG_HASHED : AGG_SORTED; };

    Path* exchange = make_exchange_path(input, keys, division);
    Path* rows = keys.drops_duplicates ? exchange
                 : hashes              ? drop_duplicates(root, output, exchange, pairs, division)
                                       : sorted(root, output, exchange, root->group_pathkeys);
    Path* body = &create_agg_path(root, output, rows, hashes ? without_distinct(target) : target, strategy(hashes),
                                  AGGSPLIT_INITIAL_SERIAL, clauses, NIL, &partial_costs, std::min(groups, rows->rows))
                      ->path;
    Path* loop = make_loop_path(output, body, exchange->total_cost, division);
    credit_inner_sorts(root, loop, input, groups, hashes ? 0 : division.busiest_share);

    // The server combines no aggregate that says DISTINCT, so the word is absent from the loop up to the last node.
    loop->pathtarget = without_distinct(target);
    Path* gather = make_gather_path(root, output, loop, body->rows * division.filled_buckets);
    Path* final = &create_agg_path(root, output, gather, without_distinct(output->reltarget), strategy(true),
                                   AGGSPLIT_FINAL_DESERIAL, clauses,
                                   reinterpret_cast<List*>(without_distinct(extra->havingQual)), &final_costs, groups)
                       ->path;
    add_path(output, make_totals_path(output, final));
}

}  // namespace braid::exchange
