#pragma once

#include "braid/pg/custom_node.hpp"
#include "braid/write/run/leader.hpp"
#include "braid/write/run/rounds.hpp"
#include "braid/write/statement/bulk_threshold.hpp"

namespace braid::write {

// The top node of the query that fills a new table. EXPLAIN calls it BraidInsert too. A row that it returns goes to the
// server's receiver exactly as on stock; the rows that it keeps go to a Leader. It is made for one run, and is never
// cached or sent to a worker.
struct NewTableNode {
    static constexpr const char* kName = "BraidInsert";
    using Methods = pg::CustomNode<NewTableNode>;

    struct Details {
        // Lacks only the target, which does not exist until the executor runs.
        WriteRequest request;
        bool has_gather;
        Bitmapset* init_params;
    };
    enum class Phase : uint8_t { Undecided, Stock, Done };

    CustomScanState scan;
    // Whoever starts the plan sets these.
    Details details;
    DestReceiver* receiver;

    Phase phase;
    uint64 rows_passed;
    Patience patience;
    WriteReport report;

    static NewTableNode* of(const QueryDesc* query) {
        return Methods::is(query->planstate->plan) ? Methods::state_of(query->planstate) : nullptr;
    }

    void begin(EState* estate, int flags);
    TupleTableSlot* next();
    void end() const { ExecEndNode(child()); }
    void explain(ExplainState* output);

    [[nodiscard]] PlanState* child() const { return outerPlanState(this); }
    [[nodiscard]] EState* estate() const { return scan.ss.ps.state; }

    bool is_time_for_workers();
    Leader* reserve_leader();
    void run_load(Leader* leader, TupleTableSlot* first_row);
    TupleTableSlot* pass_on(TupleTableSlot* row);
};

}  // namespace braid::write
