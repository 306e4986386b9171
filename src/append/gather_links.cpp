// Tells each BraidAppend about the Gather above it. The server passes a LIMIT down only through its own nodes, and a
// node cannot look up the tree.

#include "braid/append/append_node.hpp"
#include "braid/pg/nodes.hpp"

namespace braid::append {
namespace {

ExecutorStart_hook_type previous_start = nullptr;
ExecProcNodeMtd stock_gather = nullptr;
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
        case T_MergeJoinState:
            return child == outerPlanState(node) &&
                   pg::treats_outer_rows_apart(reinterpret_cast<const JoinState*>(node)->jointype);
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

// Unless parallel_leader_participation is on, a Gather that has workers leaves its plan to them. It is then made to run
// the plan once they are done.
TupleTableSlot* gather_with_leader(PlanState* gather) {
    TupleTableSlot* row = stock_gather(gather);
    PlanState* below = gather;
    while (TupIsNull(row) && !AppendNode::Methods::is(below->plan)) {
        below = outerPlanState(below);
    }
    if (!TupIsNull(row) || AppendNode::Methods::state_of(below)->has_ended) {
        return row;
    }
    castNode(GatherState, gather)->need_to_scan_locally = true;
    row = stock_gather(gather);
    if (TupIsNull(row) && !AppendNode::Methods::state_of(below)->has_ended) {
        elog(ERROR, "BraidAppend left a sub-plan of the leader's unrun");
    }
    return row;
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
        if (append->has_leaders_subplans && above.gather->ExecProcNodeReal != gather_with_leader) {
            stock_gather = above.gather->ExecProcNodeReal;
            ExecSetExecProcNode(above.gather, gather_with_leader);
        }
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
