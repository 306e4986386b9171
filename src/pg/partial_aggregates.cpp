#include "braid/pg/partial_aggregates.hpp"

#include "braid/pg/memory.hpp"
#include "braid/pg/planner_compat.hpp"

namespace braid::pg {
namespace {

Path* aggregate_step(PlannerInfo* root, RelOptInfo* output, Path* input, PathTarget* target, AggSplit split,
                     Node* having, double groups) {
    const AggClauseCosts costs = costs_of(root, split);
    List* clauses = group_clauses(root);
    return &create_agg_path(root, output, input, target, clauses != NIL ? AGG_HASHED : AGG_PLAIN, split, clauses,
                            reinterpret_cast<List*>(having), &costs, groups)
                ->path;
}

}  // namespace

PathTarget* partial_target(PlannerInfo* root, const PathTarget* final, Node* having) {
    PathTarget* target = create_empty_pathtarget();
    List* others = having != nullptr ? list_of({having}) : NIL;
    for (int i = 0; i < list_length(final->exprs); ++i) {
        auto* column = static_cast<Expr*>(list_nth(final->exprs, i));
        const Index reference = get_pathtarget_sortgroupref(final, i);
        if (reference != 0 && get_sortgroupref_clause_noerr(reference, group_clauses(root)) != nullptr) {
            add_column_to_pathtarget(target, column, reference);
        } else {
            others = lappend(others, column);
        }
    }
    add_new_columns_to_pathtarget(
        target,
        pull_var_clause(as_node(others), PVC_INCLUDE_AGGREGATES | PVC_RECURSE_WINDOWFUNCS | PVC_INCLUDE_PLACEHOLDERS));
    for (int i = 0; i < list_length(target->exprs); ++i) {
        void*& column = list_nth_cell(target->exprs, i)->ptr_value;
        if (IsA(column, Aggref)) {
            column = make<Aggref>(*static_cast<Aggref*>(column));
            mark_partial_aggref(static_cast<Aggref*>(column), AGGSPLIT_INITIAL_SERIAL);
        }
    }
    return set_pathtarget_cost_width(root, target);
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

Path* partial_aggregate(PlannerInfo* root, RelOptInfo* output, Path* input, Node* having, double groups) {
    return aggregate_step(root, output, input, partial_target(root, output->reltarget, having), AGGSPLIT_INITIAL_SERIAL,
                          nullptr, groups);
}

Path* final_aggregate(PlannerInfo* root, RelOptInfo* output, Path* input, Node* having, double groups) {
    return aggregate_step(root, output, input, output->reltarget, AGGSPLIT_FINAL_DESERIAL, having, groups);
}

}  // namespace braid::pg
