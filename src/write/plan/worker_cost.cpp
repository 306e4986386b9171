#include "braid/write/plan/worker_cost.hpp"

#include "braid/pg/nodes.hpp"
#include "braid/pg/planner_compat.hpp"

namespace braid::write {
namespace {

// Each is a few times what it stands for: the start of the workers, and their first opening of a leaf.
constexpr double kMicrosecondsForStart = 25'000;
constexpr double kMicrosecondsPerLeaf = 150;
// On the planner's default costs.
constexpr double kMicrosecondsPerCostUnit = 5;
constexpr double kMicrosecondsPerStoredRow = 0.5;

struct SureWork {
    Cost cost = 0;
    double rows = 0;
};

bool has_parameter(const void* expression) {
    return pg::has_node(expression, [](Node* node) { return IsA(node, Param); });
}

// With constants, the planner looks the range up in its statistics. Otherwise it takes a fixed share of the table.
bool has_known_range(const Plan* plan) {
    switch (nodeTag(plan)) {
        case T_SeqScan:
        case T_SampleScan:
        case T_ValuesScan:
        case T_FunctionScan:
            return true;
        case T_IndexScan:
            return !has_parameter(reinterpret_cast<const IndexScan*>(plan)->indexqual);
        case T_IndexOnlyScan:
            return !has_parameter(reinterpret_cast<const IndexOnlyScan*>(plan)->indexqual);
        case T_BitmapHeapScan:
            return !has_parameter(reinterpret_cast<const BitmapHeapScan*>(plan)->bitmapqualorig);
        case T_TidRangeScan:
            return !has_parameter(reinterpret_cast<const TidRangeScan*>(plan)->tidrangequals);
        default:
            return false;
    }
}

bool keeps_every_row(const Plan* plan) {
    constexpr std::array kKinds{T_Result, T_Append,    T_MergeAppend, T_SubqueryScan, T_Sort,        T_IncrementalSort,
                                T_Limit,  T_WindowAgg, T_Material,    T_Gather,       T_GatherMerge, T_ProjectSet};
    return std::ranges::count(kKinds, nodeTag(plan)) > 0 ||
           (IsA(plan, NestLoop) && reinterpret_cast<const Join*>(plan)->joinqual == NIL);
}

// The rows are either the estimate or 0.
SureWork sure_work_of(Plan* plan) {
    check_stack_depth();
    if (has_known_range(plan)) {
        return {plan->total_cost, plan->qual == NIL ? plan->plan_rows : 0};
    }
    if (pg::prunes_at_run_time(plan) || (IsA(plan, Result) && castNode(Result, plan)->resconstantqual != nullptr)) {
        return {};
    }
    Cost cost = 0;
    bool has_sure_rows = keeps_every_row(plan) && plan->qual == NIL;
    for (Plan** child : pg::each<Plan**>(pg::child_places(plan))) {
        const SureWork below = sure_work_of(*child);
        cost += below.cost;
        has_sure_rows = has_sure_rows && below.rows > 0;
    }
    // A LIMIT pays for only a part of its input.
    return {has_sure_rows ? plan->total_cost : std::min(cost, plan->total_cost), has_sure_rows ? plan->plan_rows : 0};
}

}  // namespace

double microseconds_worth_workers(size_t leaves) {
    return (kMicrosecondsForStart + kMicrosecondsPerLeaf * static_cast<double>(leaves)) * parallel_setup_cost /
           DEFAULT_PARALLEL_SETUP_COST;
}

bool is_sure_to_repay_workers(Plan* source, size_t leaves) {
    const SureWork work = sure_work_of(source);
    return work.cost * kMicrosecondsPerCostUnit + work.rows * kMicrosecondsPerStoredRow >=
           microseconds_worth_workers(leaves);
}

}  // namespace braid::write
