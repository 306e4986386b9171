#include "braid/pg/unsafe/late_scans.hpp"

#include "braid/pg/compat.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"

namespace braid::pg {
namespace {

// This follows ExecParallelInitializeWorker(). From 18 on, any index scan shares its statistics.
bool attach_scans(PlanState* node, void* argument) {
    auto* context = static_cast<ParallelWorkerContext*>(argument);
    const bool is_shared = node->plan->parallel_aware;
    const bool is_shared_index_scan = is_shared || PG_VERSION_NUM >= 180000;
    if (IsA(node, SeqScanState) && is_shared) {
        ExecSeqScanInitializeWorker(castNode(SeqScanState, node), context);
    } else if (IsA(node, IndexScanState) && is_shared_index_scan) {
        ExecIndexScanInitializeWorker(castNode(IndexScanState, node), context);
    } else if (IsA(node, IndexOnlyScanState) && is_shared_index_scan) {
        ExecIndexOnlyScanInitializeWorker(castNode(IndexOnlyScanState, node), context);
    } else if (IsA(node, BitmapHeapScanState) && is_shared) {
        ExecBitmapHeapInitializeWorker(castNode(BitmapHeapScanState, node), context);
    }
#if PG_VERSION_NUM >= 180000
    if (IsA(node, BitmapIndexScanState)) {
        ExecBitmapIndexScanInitializeWorker(castNode(BitmapIndexScanState, node), context);
    }
#endif
    return walk_plan_states(node, attach_scans, argument);
}

}  // namespace

bool can_start_late(Plan* plan) {
    constexpr std::array kScans{T_SeqScan,         T_IndexScan, T_IndexOnlyScan, T_BitmapHeapScan,
                                T_BitmapIndexScan, T_BitmapAnd, T_BitmapOr};
    bool can = true;
    auto check = [&](Plan** place) {
        can = can && std::ranges::count(kScans, nodeTag(*place)) > 0 && (*place)->initPlan == NIL;
    };
    visit_plans(&plan, check);
    return can;
}

PlanState* start_late(Plan* plan, EState* estate, int flags, shm_toc* contents) {
    Assert(IsParallelWorker() && contents != nullptr);
    return in_context(estate->es_query_cxt, [&] {
        PlanState* state = ExecInitNode(plan, estate, flags);
        ParallelWorkerContext context{nullptr, contents};
        attach_scans(state, &context);
        return state;
    });
}

ParallelBlockTableScanDesc shared_block_scan(const Plan* scan, shm_toc* contents) {
    Assert(IsA(scan, SeqScan) && scan->parallel_aware);
    return static_cast<ParallelBlockTableScanDesc>(shm_toc_lookup(contents, scan->plan_node_id, false));
}

}  // namespace braid::pg
