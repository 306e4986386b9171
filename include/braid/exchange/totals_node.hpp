#pragma once

#include "braid/pg/custom_node.hpp"

namespace braid::exchange {

// Returns its child's rows unchanged. The child combines DISTINCT aggregates under the names of plain ones, and this
// node's target list gives them back the names by which the plan above knows them.
struct TotalsNode {
    static constexpr const char* kName = "BraidTotals";
    using Methods = pg::CustomNode<TotalsNode>;

    CustomScanState scan;

    [[nodiscard]] PlanState* child() const { return outerPlanState(this); }

    void begin(EState* estate, int flags) {
        outerPlanState(this) = ExecInitNode(outerPlan(scan.ss.ps.plan), estate, flags);
        scan.ss.ps.resultops = ExecGetResultSlotOps(child(), &scan.ss.ps.resultopsfixed);
    }

    TupleTableSlot* next() const { return ExecProcNode(child()); }

    void rescan() const {
        if (child()->chgParam == nullptr) {
            ExecReScan(child());
        }
    }

    void end() const { ExecEndNode(child()); }
};

}  // namespace braid::exchange
