#include "braid/write/statement/new_table_node.hpp"

#include "braid/pg/nodes.hpp"
#include "braid/pg/unsafe/new_table_receiver.hpp"
#include "braid/write/report/bulk_writes.hpp"
#include "braid/write/statement/write_explain.hpp"

namespace braid::write {
namespace {

// A new table has no triggers, keys or indexes, so rounds serve only to read the source outside parallel mode.
class NoSteps final : public LeaderSteps {
public:
    TupleTableSlot* before(LaneId /*lane*/, TupleTableSlot* row) override { return row; }
    TupleTableSlot* after(LaneId /*lane*/, const RowOutcome& /*outcome*/) override { return nullptr; }
    void note_unsurveyed_leaf() override {}
    void end_round() override {}
    void finish(bool /*others_have_written*/) override {}
};

}  // namespace

void NewTableNode::begin(EState* estate, int flags) {
    outerPlanState(this) = ExecInitNode(outerPlan(scan.ss.ps.plan), estate, flags);
    scan.ss.ps.resultopsfixed = false;  // the source's slots go up as they are
}

TupleTableSlot* NewTableNode::next() {
    if (phase != Phase::Undecided) {
        return phase == Phase::Stock ? pass_on(ExecProcNode(child())) : nullptr;
    }
    if (rows_passed == 0) {
        estate()->es_output_cid = GetCurrentCommandId(true);  // the receiver's, before any function has run
    }
    TupleTableSlot* row = nullptr;
    if (details.request.source == SourceKind::Stock) {
        row = ExecProcNode(child());
        if (TupIsNull(row) || !is_time_for_workers()) {
            return pass_on(row);
        }
    }
    report.is_bulk = true;
    if (Leader* leader = reserve_leader()) {
        run_load(leader, row);
        return nullptr;
    }

    phase = Phase::Stock;
    if (details.has_gather) {
        // As ExecutePlan() would.
        EnterParallelMode();
        estate()->es_use_parallel_mode = true;
    }
    return pass_on(row != nullptr ? row : ExecProcNode(child()));
}

// A fallback is reported by the count of rows alone, which a user can foresee.
bool NewTableNode::is_time_for_workers() {
    const bool is_overdue =
        patience.has_run_out(0) || !parallel_leader_participation || details.request.blockers.force_fallback();
    return details.request.known_large || (++rows_passed > kBulkRows && is_overdue);
}

TupleTableSlot* NewTableNode::pass_on(TupleTableSlot* row) {
    if (!TupIsNull(row)) {
        ++report.rows_per_writer[policy::kLeader];
        return row;
    }
    if (std::exchange(phase, Phase::Done) == Phase::Stock && details.has_gather) {
        ExecShutdownNode(child());
        pg::shut_down_subplans(estate());
        ExitParallelMode();
    }
    return nullptr;
}

// Null after a fallback.
Leader* NewTableNode::reserve_leader() {
    WriteRequest& request = details.request;
    if (!request.blockers.force_fallback()) {
        const pg::NewTable table = pg::table_of(receiver);
        request.target.table = table.oid;
        request.target.insert_options = table.is_frozen ? TABLE_INSERT_FROZEN : 0;
        if (Admission* admission = admit(request)) {
            if (Leader* leader = admission->blockers.force_fallback() ? nullptr : Leader::reserve(admission)) {
                return leader;
            }
            request.blockers = admission->blockers;
        } else {
            request.blockers.add("the query", "has a parallel plan, and a function that needs the leader alone",
                                 "Label that function PARALLEL UNSAFE.");
        }
    }
    report.fallback_reasons = request.blockers.fallback_reasons();
    return nullptr;
}

void NewTableNode::run_load(Leader* leader, TupleTableSlot* first_row) {
    auto* source = pg::make<RowSource>(child(), details.init_params);
    leader->begin(estate(), source, &report);
    bool has_left_rows = false;
    if (leader->plan().work.needs_rounds()) {
        has_left_rows = Rounds(leader, pg::make<NoSteps>(), source, first_row).next().row != nullptr;
    } else {
        leader->write_whole_source(first_row);
    }
    leader->finish();
    if (has_left_rows || leader->next_changed_leaf_row() != nullptr) {
        elog(ERROR, "a new table has changed while pg_braid filled it");
    }
    estate()->es_processed += leader->rows_written();
    leader->release();
    phase = Phase::Done;
}

void NewTableNode::explain(ExplainState* output) {
    explain_write(details.request.source, details.request.blockers.fallback_reasons(), report, output);
}

}  // namespace braid::write
