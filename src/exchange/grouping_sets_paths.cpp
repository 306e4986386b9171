// A path for ROLLUP, CUBE and GROUPING SETS. The sets may have no key in common, so all are first aggregated in part.
// An exchange then brings together the parts of each group, which are known by their columns and their set.
#include "braid/exchange/grouping_paths.hpp"
#include "braid/pg/planner_compat.hpp"
#include "braid/settings.hpp"

namespace braid::exchange {
namespace {

// GROUPING() takes no more.
constexpr int kMostColumns = 31;
// With more groups the partial step's hash tables leave the processor's cache, so it runs on buckets too.
constexpr double kGroupsInCache = 20'000;

// A set that comes twice gives its rows twice. A constant cannot be told from the NULL that takes its place.
bool has_plain_sets(const PlannerInfo* root, const Path* input) {
    List* seen = NIL;
    for (const List* set : pg::each<const List*>(root->parse->groupingSets)) {
        List* ordered = list_copy(set);
        list_sort(ordered, list_int_cmp);
        if (list_member(seen, ordered)) {
            return false;
        }
        seen = lappend(seen, ordered);
    }
    List* columns = NIL;
    for (const SortGroupClause* clause : pg::each<const SortGroupClause*>(root->parse->groupClause)) {
        Node* column = column_for(clause, input->pathtarget);
        if (!contain_var_clause(column) || list_member(columns, column)) {
            return false;
        }
        columns = lappend(columns, column);
    }
    return columns != NIL && list_length(columns) <= kMostColumns;
}

double groups_in(PlannerInfo* root, const Path* input, const List* clauses) {
    return clauses == NIL ? 1
                          : estimate_num_groups(root, Keys::of_columns(clauses, input->pathtarget).values,
                                                total_rows(input), nullptr, nullptr);
}

// As the server's planner has it for input that is not sorted: each set is hashed, and the empty one comes last.
RollupData* rollup_for(PlannerInfo* root, const List* set) {
    RollupData* rollup = makeNode(RollupData);
    List* positions = NIL;
    for (const int reference : pg::each<int>(set)) {
        positions = lappend_int(positions, list_length(positions));
        rollup->groupClause =
            lappend(rollup->groupClause, get_sortgroupref_clause(reference, root->parse->groupClause));
    }
    rollup->gsets = pg::list_of({positions});
    rollup->hashable = rollup->is_hashed = set != NIL;
    return rollup;
}

Expr* number_of_set(const PlannerInfo* root, const PathTarget* target) {
    GroupingFunc* number = makeNode(GroupingFunc);
    for (const SortGroupClause* clause : pg::each<const SortGroupClause*>(root->parse->groupClause)) {
        number->args = lappend(number->args, column_for(clause, target));
        number->refs = lappend_int(number->refs, static_cast<int>(clause->tleSortGroupRef));
    }
    number->location = -1;
    return &number->xpr;
}

struct PartialStep {
    Path* path;
    double groups;  // of all sets, once their parts are together
};

PartialStep aggregate_in_part(PlannerInfo* root, Path* input, RelOptInfo* output, PathTarget* target) {
    Keys keys = Keys::of_columns(root->parse->groupClause, input->pathtarget);
    keys.may_be_bypassed = true;
    const double finest = groups_in(root, input, root->parse->groupClause);
    const Division division = Division::of(root, input, keys);
    Path* rows = finest > kGroupsInCache || settings::force ? make_exchange_path(input, keys, division) : input;

    List* rollups = NIL;
    bool has_empty_set = false;
    double groups = 0;
    for (const List* set : pg::each<const List*>(root->parse->groupingSets)) {
        RollupData* rollup = rollup_for(root, set);
        const double own_groups = groups_in(root, input, rollup->groupClause);
        rollup->numGroups =
            clamp_row_est(std::min(own_groups, rows == input ? finest : finest / division.filled_buckets));
        rollups = set != NIL ? lcons(rollup, rollups) : lappend(rollups, rollup);
        has_empty_set = has_empty_set || set == NIL;
        groups += own_groups;
    }
    const AggClauseCosts costs = pg::costs_of(root, AGGSPLIT_INITIAL_SERIAL);
    Path* body = pg::grouping_sets_path(root, output, rows, has_empty_set ? AGG_MIXED : AGG_HASHED, rollups, &costs);
    body->pathtarget = target;
    return {rows == input ? body : make_loop_path(output, body, rows->total_cost, division), groups};
}

}  // namespace

void add_grouping_sets_path(PlannerInfo* root, Path* input, RelOptInfo* output, const GroupPathExtraData* extra) {
    List* clauses = root->parse->groupClause;
    if (!enable_hashagg || !grouping_is_hashable(clauses) || root->hasNonPartialAggs || root->hasNonSerialAggs ||
        root->numOrderedAggs > 0 || !has_plain_sets(root, input) ||
        contain_subplans(pg::as_node(pg::list_of({output->reltarget->exprs, extra->havingQual})))) {
        return;
    }
    PathTarget* target = pg::partial_target(root, output->reltarget, extra->havingQual);
    clauses = lappend(list_copy(clauses), add_key_column(root, target, number_of_set(root, target)));
    const PartialStep partial = aggregate_in_part(root, input, output, target);

    const Division division = Division::even(partial.path);
    Path* exchange = make_exchange_path(partial.path, Keys::of_columns(clauses, target), division);
    const AggClauseCosts costs = pg::costs_of(root, AGGSPLIT_FINAL_DESERIAL);
    Path* body = &create_agg_path(root, output, exchange, output->reltarget, AGG_HASHED, AGGSPLIT_FINAL_DESERIAL,
                                  clauses, reinterpret_cast<List*>(extra->havingQual), &costs,
                                  clamp_row_est(partial.groups / division.buckets))
                      ->path;
    offer(root, output, make_loop_path(output, body, exchange->total_cost, division),
          static_cast<Path*>(linitial(output->pathlist))->rows);
}

}  // namespace braid::exchange
