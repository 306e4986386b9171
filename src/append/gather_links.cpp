// Tells each BraidAppend about the Gather above it. The server passes a LIMIT down only through its own nodes, and a
// node cannot look up the tree.

#include "braid/append/append_node.hpp"
#include "braid/pg/nodes.hpp"

namespace braid::append {
namespace {

ExecutorStart_hook_type previous_start = nullptr;
uint64 nodes_started = 0;

struct Above {
    PlanState* parent = nullptr;
    PlanState* gather = nullptr;
    bool counts_rows = false;
    bool may_stop_early = false;
};

bool returns_each_row(const PlanState* node) {
    return IsA(node, ResultState) || (IsA(node, SubqueryScanState) && node->qual == nullptr);
}

// Whether less input from `child` only ever means less output, rather than other output.
bool is_monotone(const PlanState* node, const PlanState* child) {
    switch (nodeTag(node)) {
        case T_NestLoopState:
        case T_HashJoinState:
        case T_MergeJoinState: {
            const JoinType type = reinterpret_cast<const JoinState*>(node)->jointype;
            return child == outerPlanState(node) &&
                   (type == JOIN_INNER || type == JOIN_LEFT || type == JOIN_SEMI || type == JOIN_ANTI);
        }
        case T_ResultState:
        case T_SubqueryScanState:
        case T_ProjectSetState:
        case T_SortState:
        case T_AppendState:
            return true;
        default:
            return AppendNode::Methods::is(node->plan);
    }
}

bool link_to_gathers(PlanState* node, void* context) {
    Above above = *static_cast<const Above*>(context);
    if (above.parent != above.gather) {
        above.counts_rows = above.counts_rows && returns_each_row(above.parent);
        above.may_stop_early = above.may_stop_early && is_monotone(above.parent, node);
    }
    if (AppendNode::Methods::is(node->plan)) {
        AppendNode* append = AppendNode::Methods::state_of(node);
        append->gather = above.gather;
        append->gather_counts_rows = above.counts_rows;
        append->may_stop_early = above.may_stop_early;
    } else if (IsA(node, GatherState) || IsA(node, GatherMergeState)) {
        above = {node, node, IsA(node, GatherState), true};
    }
    above.parent = node;
    return pg::walk_plan_states(node, link_to_gathers, &above);
}

void start_executor(QueryDesc* query, int flags) {
    const uint64 before = nodes_started;
    (previous_start != nullptr ? previous_start : standard_ExecutorStart)(query, flags);
    if (nodes_started != before && !IsParallelWorker()) {
        Above top;
        link_to_gathers(query->planstate, &top);
    }
}

}  // namespace

void note_started_node() { ++nodes_started; }

void install_append_executor() {
    AppendNode::Methods::register_methods();
    previous_start = std::exchange(ExecutorStart_hook, start_executor);
}

}  // namespace braid::append
