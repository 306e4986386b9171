// BraidAppend stands above the server's Append, which starts and prunes the sub-plans but never runs. Each participant
// picks its next sub-plan from a shared board, under the board's LWLock, and runs it to its end with no lock held.
// Outside a parallel plan the board is private.

#include "braid/append/append_node.hpp"

#include "braid/append/subplan_shape.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/unsafe/block_scan.hpp"
#include "braid/pg/unsafe/late_scans.hpp"

namespace braid::append {
namespace {

using Start = policy::SubplanChooser::Start;

// A worker blocks when this much of its output is unread.
constexpr double kTupleQueueBytes = 64 * 1024;

class View final : public policy::SubplanView {
public:
    explicit View(const AppendNode* node) : node_(node) {}

    [[nodiscard]] bool may_run(size_t subplan) const override { return node_->runnable[subplan]; }

    [[nodiscard]] double share_left(size_t subplan) const override {
        ParallelBlockTableScanDesc scan = node_->block_scan_at(subplan);
        if (scan == nullptr) {
            return 0.5;
        }
        // A sort or an aggregate above the scan may have work left, but none that a newcomer could take.
        const uint64 taken = pg_atomic_read_u64(&scan->phs_nallocated);
        return taken >= scan->phs_nblocks ? 0 : 1 - static_cast<double>(taken) / scan->phs_nblocks;
    }

private:
    const AppendNode* node_;
};

// While the leader is inside a long sub-plan, it neither reads the workers' rows nor notices that a LIMIT is met.
Start start_for(const AppendNode* node) {
    if (node->gather == nullptr || node->has_leaders_subplans) {
        return Start::Largest;
    }
    const Plan* gather = node->gather->plan;
    const bool much_to_read = gather->plan_rows * (gather->plan_width + SizeofMinimalTupleHeader) > kTupleQueueBytes;
    const bool has_whole_work = node->append_plan()->first_partial_plan > 0;
    return has_whole_work && !much_to_read && node->board->rows_wanted < 0 ? Start::Largest : Start::Smallest;
}

// Compiling expressions costs far more one scan at a time than all together.
Append* with_stand_ins(const Append* append, const EState* estate) {
    const bool may_wait = estate->es_jit_flags == PGJIT_NONE;
    auto* copy = pg::make<Append>(*append);
    copy->appendplans = NIL;
    for (Plan* child : pg::each<Plan*>(append->appendplans)) {
        const bool waits = !child->parallel_safe || (may_wait && pg::can_start_late(child));
        copy->appendplans = lappend(copy->appendplans, waits ? &makeNode(Result)->plan : child);
    }
    return copy;
}

}  // namespace

void AppendNode::begin(EState* estate, int flags) {
    const Append* own_plan = IsParallelWorker() ? with_stand_ins(append_plan(), estate) : append_plan();
    start_flags = flags;
    inner = castNode(AppendState, ExecInitNode(const_cast<Plan*>(&own_plan->plan), estate, flags));
    scan.ss.ps.resultops = ExecGetResultSlotOps(&inner->ps, &scan.ss.ps.resultopsfixed);
    scan.ss.ps.resultopsfixed = scan.ss.ps.resultopsfixed && !IsParallelWorker();

    const List* plans = own_plan->appendplans;
    children = pg::make_array<PlanState*>(list_length(plans));
    runnable = pg::make_array<bool>(children.size());
    for (int position = 0, kept = 0; kept < inner->as_nplans; ++position) {
        if (inner->appendplans[kept]->plan == list_nth(plans, position)) {
            children[position] = inner->appendplans[kept++];
        }
    }
    for (const int position : pg::each<int>(castNode(CustomScan, scan.ss.ps.plan)->custom_private)) {
        if (children[position] != nullptr && children[position]->plan == plan_at(position)) {
            scan.custom_ps = lappend(scan.custom_ps, children[position]);
            has_leaders_subplans = has_leaders_subplans || !plan_at(position)->parallel_safe;
        }
    }
    board = own_board = static_cast<Board*>(palloc0(shared_size()));
    note_started_node();
}

void AppendNode::reset_board() {
    LWLockInitialize(&board->lock, LWTRANCHE_PARALLEL_APPEND);
    board->rows_wanted = gather_counts_rows ? castNode(GatherState, gather)->tuples_needed : -1;
    pg_atomic_init_u64(&board->rows_returned, 0);
    pg_atomic_init_u32(&board->stopped, 0);
    for (size_t position = 0; position < children.size(); ++position) {
        const bool is_partial = std::cmp_greater_equal(position, append_plan()->first_partial_plan);
        subplans()[position] = children[position] != nullptr ? describe_subplan(children[position], is_partial)
                                                             : policy::Subplan{0, is_partial, 0, 0};
    }
}

void AppendNode::create_shared(ParallelContext* /*context*/, void* memory) { reset_shared(memory); }

void AppendNode::reset_shared(void* memory) {
    Assert(!has_leaders_subplans || gather != nullptr);
    attach_shared(memory, nullptr);
    reset_board();
    has_ended = false;  // the leader's own rescan waits until it runs the node
}

void AppendNode::start_scan() {
    Assert(!has_begun && current == nullptr);
    has_begun = true;
    if (board == own_board) {
        reset_board();
    }
    chooser = policy::SubplanChooser(start_for(this));
    ExecSetTupleBound(board->rows_wanted, &inner->ps);
    // After the bound, by which a Sort decides whether its last result will do.
    if (std::exchange(rescan_is_due, false)) {
        ExecReScan(&inner->ps);
        for (PlanState* child : pg::each<PlanState*>(started_late)) {
            ExecReScan(child);
        }
    }

    const bool prunes_now = inner->as_prune_state != nullptr && inner->as_prune_state->do_exec_prune;
    Bitmapset* matching = prunes_now && inner->as_nplans > 0 ? pg::find_matching_subplans(inner) : nullptr;
    int kept = 0;
    for (size_t position = 0; position < children.size(); ++position) {
        runnable[position] = children[position] != nullptr && (!prunes_now || bms_is_member(kept++, matching)) &&
                             (plan_at(position)->parallel_safe || !IsParallelWorker());
    }
    bms_free(matching);
}

bool AppendNode::choose_next() {
    if (!has_begun) {
        start_scan();
    }
    LWLockAcquire(&board->lock, LW_EXCLUSIVE);
    const std::optional<size_t> chosen =
        pg_atomic_read_u32(&board->stopped) != 0 ? std::nullopt : chooser.next(subplans(), View(this));
    LWLockRelease(&board->lock);
    Assert(!chosen || (runnable[*chosen] && children[*chosen] != nullptr));
    current = chosen ? started_child(*chosen) : nullptr;
    has_ended = !chosen;
    return chosen.has_value();
}

PlanState* AppendNode::started_child(size_t position) {
    if (children[position]->plan != plan_at(position)) {
        children[position] = pg::start_late(plan_at(position), scan.ss.ps.state, start_flags, shared_contents);
        pg::in_context(scan.ss.ps.state->es_query_cxt, [&] {
            started_late = lappend(started_late, children[position]);
            scan.custom_ps = lappend(scan.custom_ps, children[position]);
        });
    }
    return children[position];
}

ParallelBlockTableScanDesc AppendNode::block_scan_at(size_t position) const {
    if (children[position]->plan == plan_at(position)) {
        return driving_block_scan(children[position]);
    }
    return subplans()[position].is_block_scan ? pg::shared_block_scan(plan_at(position), shared_contents) : nullptr;
}

TupleTableSlot* AppendNode::next() {
    while (pg_atomic_read_u32(&board->stopped) == 0 || !has_begun) {
        TupleTableSlot* row = current != nullptr ? ExecProcNode(current) : nullptr;
        if (!TupIsNull(row)) {
            if (board->rows_wanted >= 0 &&
                pg_atomic_add_fetch_u64(&board->rows_returned, 1) == static_cast<uint64>(board->rows_wanted)) {
                stop_everyone();
            }
            return row;
        }
        CHECK_FOR_INTERRUPTS();
        if (!choose_next()) {
            break;
        }
    }
    return nullptr;
}

// A scan whose filter rejects every row would not come back to see the flag, so its remaining blocks are taken away.
// Only bare scans: above a scan that is cut short, a join or an aggregate could return rows that do not exist.
void AppendNode::stop_everyone() {
    pg_atomic_write_u32(&board->stopped, 1);
    LWLockAcquire(&board->lock, LW_SHARED);
    for (size_t position = 0; position < children.size(); ++position) {
        const policy::Subplan& subplan = subplans()[position];
        if (children[position] != nullptr && subplan.is_block_scan && subplan.participants > 0 && !subplan.exhausted) {
            if (ParallelBlockTableScanDesc blocks = block_scan_at(position)) {
                pg::end_block_scan(blocks);
            }
        }
    }
    LWLockRelease(&board->lock);
}

void AppendNode::rescan() {
    if (scan.ss.ps.chgParam != nullptr) {
        UpdateChangedParamSet(&inner->ps, scan.ss.ps.chgParam);
    }
    rescan_is_due = true;
    current = nullptr;
    has_begun = has_ended = false;
}

// In the leader this runs when no more rows are wanted, just before the Gather waits for its workers and frees the
// shared memory. Without shared memory it also runs between the fetches of a cursor, and must change nothing.
void AppendNode::shut_down() {
    if (board == own_board || IsParallelWorker()) {
        return;
    }
    if (may_stop_early) {
        stop_everyone();
    }
    LWLockAcquire(&board->lock, LW_SHARED);
    std::ranges::copy(subplans(), own_board->subplans());
    LWLockRelease(&board->lock);
    board = own_board;
    pg_atomic_init_u32(&board->stopped, 1);
}

void AppendNode::end() {
    for (PlanState* child : pg::each<PlanState*>(started_late)) {
        ExecEndNode(child);
    }
    ExecEndNode(&inner->ps);
}

}  // namespace braid::append
