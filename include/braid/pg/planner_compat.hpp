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
