#pragma once

#include "braid/pg/custom_node.hpp"
#include "braid/policy/subplan_board.hpp"

namespace braid::append {

// What the participants share. The array of sub-plans follows it.
struct Board {
    LWLock lock;
    int64 rows_wanted;  // by the Gather above, or -1 for all
    pg_atomic_uint64 rows_returned;
    pg_atomic_uint32 stopped;

    policy::Subplan* subplans() { return reinterpret_cast<policy::Subplan*>(this + 1); }
};

static_assert(std::is_trivially_copyable_v<Board> && std::is_trivially_copyable_v<policy::Subplan>);

// BraidAppend. Its plan lies over the server's own Append, whose state it keeps out of sight: that starts, prunes,
// rescans and ends the sub-plans, and this node only chooses which one to run.
//
// In a worker that Append has a stand-in for each plain scan, which is started only when the worker enters it. A
// sub-plan that is not parallel safe is the leader's, and no worker ever starts it.
struct AppendNode {
    static constexpr const char* kName = "BraidAppend";
    using Methods = pg::CustomNode<AppendNode>;

    CustomScanState scan;
    AppendState* inner;
    // By position in the plan, which is the same in every process. Null where pruned at start-up.
    std::span<PlanState*> children;
    std::span<bool> runnable;
    List* started_late;
    int start_flags;
    shm_toc* shared_contents;  // in a worker
    Board* board;              // points to own_board unless there is shared memory
    Board* own_board;
    policy::SubplanChooser chooser;
    PlanState* current;
    bool has_begun;
    bool has_ended;
    bool has_leaders_subplans;
    bool rescan_is_due;

    // Set in the leader, by link_to_gathers().
    PlanState* gather;        // null under a BraidInsert
    bool gather_counts_rows;  // each row of this node is one row of the Gather
    bool may_stop_early;      // with fewer rows, the plan above does nothing that it would not have done anyway

    void begin(EState* estate, int flags);
    TupleTableSlot* next();
    void end();
    void rescan();
    void shut_down();
    void explain(ExplainState* output);

    [[nodiscard]] size_t shared_size(const ParallelContext* /*context*/ = nullptr) const {
        return sizeof(Board) + children.size() * sizeof(policy::Subplan);
    }
    void create_shared(ParallelContext* context, void* memory);
    void reset_shared(void* memory);
    void attach_shared(void* memory, shm_toc* contents) {
        board = static_cast<Board*>(memory);
        shared_contents = contents;
    }

    [[nodiscard]] const Append* append_plan() const { return castNode(Append, outerPlan(scan.ss.ps.plan)); }
    [[nodiscard]] Plan* plan_at(size_t position) const {
        return static_cast<Plan*>(list_nth(append_plan()->appendplans, static_cast<int>(position)));
    }
    [[nodiscard]] ParallelBlockTableScanDesc block_scan_at(size_t position) const;
    [[nodiscard]] std::span<policy::Subplan> subplans() const { return {board->subplans(), children.size()}; }

    void reset_board();
    void start_scan();
    bool choose_next();
    PlanState* started_child(size_t position);
    void stop_everyone();
};

void install_append_planner();
void install_append_executor();
// Call this from BraidAppend's start-up, so that it gets linked to its Gather.
void note_started_node();

}  // namespace braid::append
