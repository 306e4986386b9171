#include "braid/append/subplan_shape.hpp"

#include "braid/pg/nodes.hpp"

namespace braid::append {
namespace {

// A share of less than this is over before the newcomer has got going.
constexpr Cost kLeastUsefulShare = 100;
constexpr int kMostParticipants = 1024 + 1;

// A partial plan's cost is that of one participant. The plan does not say of how many, and this is the least.
constexpr double kLeastDivisor = 1.7;

PlanState* driving_state(PlanState* state) {
    for (;;) {
        PlanState* child =
            IsA(state, SubqueryScanState) ? castNode(SubqueryScanState, state)->subplan : outerPlanState(state);
        if (child == nullptr || driving_child(state->plan) == nullptr) {
            return state;
        }
        state = child;
    }
}

// The inner sides that each participant builds for itself.
Cost private_cost_of(Plan* plan) {
    Cost cost = 0;
    for (; plan != nullptr; plan = driving_child(plan)) {
        const Plan* inner = innerPlan(plan);
        if (inner != nullptr && !inner->parallel_aware) {
            cost += IsA(inner, Material) ? inner->total_cost : inner->startup_cost;
        }
    }
    return cost;
}

bool has_parallel_hash_join(Plan* plan) {
    while (plan != nullptr && !(IsA(plan, HashJoin) && plan->parallel_aware)) {
        plan = driving_child(plan);
    }
    return plan != nullptr;
}

}  // namespace

bool is_table_scan(const Plan* plan) {
    return IsA(plan, SeqScan) || IsA(plan, IndexScan) || IsA(plan, IndexOnlyScan) || IsA(plan, BitmapHeapScan);
}

Plan* driving_child(Plan* plan) {
    if (IsA(plan, SubqueryScan)) {
        return castNode(SubqueryScan, plan)->subplan;
    }
    return plan->parallel_aware && !IsA(plan, HashJoin) ? nullptr : outerPlan(plan);
}

policy::Subplan describe_subplan(PlanState* child, bool is_partial) {
    if (!is_partial) {
        return {1, false, child->plan->total_cost, 0};
    }
    const Cost repeated = private_cost_of(child->plan);
    const Cost divisible = std::max(child->plan->total_cost - repeated, 1.0) * kLeastDivisor;
    int most = static_cast<int>(std::clamp<double>(divisible / kLeastUsefulShare, 2, kMostParticipants));
    if (const PlanState* driver = driving_state(child); is_table_scan(driver->plan)) {
        most = RelationGetParallelWorkers(reinterpret_cast<const ScanState*>(driver)->ss_currentRelation, most - 1) + 1;
    }
    const bool is_block_scan = IsA(child, SeqScanState) && child->plan->parallel_aware &&
                               castNode(SeqScanState, child)->ss.ss_currentRelation->rd_rel->relam == HEAP_TABLE_AM_OID;
    return {std::max(most, 1), true, divisible, repeated, 0, false, is_block_scan};
}

ParallelBlockTableScanDesc driving_block_scan(PlanState* child) {
    PlanState* driver = driving_state(child);
    // A parallel hash join of several batches reads all its input first, and shares out the batches afterwards.
    if (!IsA(driver, SeqScanState) || !driver->plan->parallel_aware || has_parallel_hash_join(child->plan)) {
        return nullptr;
    }
    TableScanDesc scan = castNode(SeqScanState, driver)->ss.ss_currentScanDesc;
    const bool by_blocks = scan != nullptr && scan->rs_rd->rd_rel->relam == HEAP_TABLE_AM_OID;
    return by_blocks ? reinterpret_cast<ParallelBlockTableScanDesc>(scan->rs_parallel) : nullptr;
}

Index first_relation_of(Plan* child) {
    while (!is_table_scan(child) && !IsA(child, SubqueryScan) && outerPlan(child) != nullptr) {
        child = outerPlan(child);
    }
    return is_table_scan(child) || IsA(child, SubqueryScan) ? reinterpret_cast<Scan*>(child)->scanrelid : PG_UINT32_MAX;
}

}  // namespace braid::append
