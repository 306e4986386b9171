#pragma once

// The differences between server versions that concern paths for grouping, windows and joins.

#include "braid/pg/nodes.hpp"

namespace braid::pg {

// Without the keys that the planner has found to be redundant.
inline List* group_clauses(const PlannerInfo* root) {
#if PG_VERSION_NUM >= 160000
    return root->processed_groupClause;
#else
    return root->parse->groupClause;
#endif
}

// From 16 on, the plan may sort the input for some of those that have DISTINCT or ORDER BY.
inline int aggregates_that_sort(const PlannerInfo* root) {
#if PG_VERSION_NUM >= 160000
    int count = 0;
    for (const AggInfo* aggregate : each<const AggInfo*>(root->agginfos)) {
        const Aggref* call = linitial_node(Aggref, aggregate->aggrefs);
        count += (call->aggdistinct != NIL || call->aggorder != NIL) && !call->aggpresorted ? 1 : 0;
    }
    return count;
#else
    return root->numOrderedAggs;
#endif
}

inline void drop_distinct(Aggref* call) {
    call->aggdistinct = NIL;
#if PG_VERSION_NUM >= 160000
    call->aggpresorted = false;
#endif
}

inline List* run_condition_of(const WindowAggPath* path) {
#if PG_VERSION_NUM >= 170000
    return path->runCondition;
#else
    return path->winclause->runCondition;
#endif
}

inline Node* mutate_children(Node* node, Node* (*mutator)(Node*, void*), void* context) {
#if PG_VERSION_NUM >= 160000
    return expression_tree_mutator(node, mutator, context);
#else
    return expression_tree_mutator(node, reinterpret_cast<Node* (*)()>(reinterpret_cast<void (*)()>(mutator)), context);
#endif
}

inline Path* grouping_sets_path(PlannerInfo* root, RelOptInfo* rel, Path* input, AggStrategy strategy, List* rollups,
                                const AggClauseCosts* costs) {
#if PG_VERSION_NUM >= 160000
    return &create_groupingsets_path(root, rel, input, NIL, strategy, rollups, costs)->path;
#else
    return &create_groupingsets_path(root, rel, input, NIL, strategy, rollups, costs, 0)->path;
#endif
}

// The two inputs of an INTERSECT or EXCEPT. Before 18 they lie below one Append, and a column tells them apart.
inline const List* inputs_of(const SetOpPath* operation) {
#if PG_VERSION_NUM >= 180000
    return list_of({operation->leftpath, operation->rightpath});
#else
    Path* below = operation->subpath;
    below = IsA(below, SortPath) ? castNode(SortPath, below)->subpath : below;
    return IsA(below, AppendPath) ? castNode(AppendPath, below)->subpaths : NIL;
#endif
}

inline List* clauses_of(const SetOpPath* operation) {
#if PG_VERSION_NUM >= 180000
    return operation->groupList;
#else
    return operation->distinctList;
#endif
}

// The same operation on other inputs.
inline Path* hashed_set_operation(PlannerInfo* root, const SetOpPath* like, List* inputs, double groups, double rows) {
    RelOptInfo* rel = like->path.parent;
#if PG_VERSION_NUM >= 180000
    return &create_setop_path(root, rel, static_cast<Path*>(linitial(inputs)), static_cast<Path*>(lsecond(inputs)),
                              like->cmd, SETOP_HASHED, like->groupList, groups, rows)
                ->path;
#else
    Path* both = &create_append_path(root, rel, inputs, NIL, NIL, nullptr, 0, false, -1)->path;
    // Only a hashed operation says which input comes first, so that is read from the input's own flag.
    const List* columns = static_cast<Path*>(linitial(inputs))->pathtarget->exprs;
    const int first_flag = DatumGetInt32(list_nth_node(Const, columns, like->flagColIdx - 1)->constvalue);
    return &create_setop_path(root, rel, both, like->cmd, SETOP_HASHED, like->distinctList, like->flagColIdx,
                              first_flag, groups, rows)
                ->path;
#endif
}

inline bool prunes_at_run_time(const Plan* plan) {
    const auto prunes = [](const auto* append) {
#if PG_VERSION_NUM >= 180000
        return append->part_prune_index >= 0;
#else
        return append->part_prune_info != nullptr;
#endif
    };
    return (IsA(plan, Append) && prunes(reinterpret_cast<const Append*>(plan))) ||
           (IsA(plan, MergeAppend) && prunes(reinterpret_cast<const MergeAppend*>(plan)));
}

}  // namespace braid::pg
