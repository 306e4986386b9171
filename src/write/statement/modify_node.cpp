#include "braid/write/statement/modify_node.hpp"

#include "braid/pg/compat.hpp"
#include "braid/settings.hpp"
#include "braid/write/plan/parallel_source.hpp"
#include "braid/write/report/bulk_writes.hpp"
#include "braid/write/statement/statement_admission.hpp"
#include "braid/write/statement/statement_records.hpp"
#include "braid/write/statement/write_explain.hpp"
#include "braid/write/statement/write_planner.hpp"

namespace braid::write {
namespace {

// DO NOTHING only inserts, and EXPLAIN says so.
struct DoNothingNode : ModifyNode {
    static constexpr const char* kName = "BraidInsert";
};

// Scanning this much takes several times longer than planning again and starting workers, even if no row comes of it.
constexpr double kPagesWorthSharing = 3000;
constexpr double kPagesPerPartition = 16;

bool count_scanned_pages(PlanState* node, void* pages) {
    if (IsA(node, SeqScanState)) {
        *static_cast<double*>(pages) += castNode(SeqScanState, node)->ss.ss_currentRelation->rd_rel->relpages;
    }
    return pg::walk_plan_states(node, count_scanned_pages, pages);
}

bool is_sure_to_read_much(PlanState* source, const ModifyTableState* write) {
    double pages = 0;
    count_scanned_pages(source, &pages);
    return pages >= kPagesWorthSharing + kPagesPerPartition * write->mt_nrels;
}

// ExplainPrintPlan() sets the state up for another statement.
void explain_other_plan(QueryDesc* query, ExplainState* output) {
    const ExplainState outer = *output;
    output->settings = false;
    ExplainPrintPlan(output, query);
    *output = outer;
}

}  // namespace

CustomScan* ModifyNode::make_plan(const ModifyTable* write) {
    return write->onConflictAction == ONCONFLICT_NOTHING ? pg::CustomNode<DoNothingNode>::make_plan()
                                                         : pg::CustomNode<ModifyNode>::make_plan();
}

ModifyNode* ModifyNode::below(PlanState* modify_table) {
    const Plan* plan = outerPlan(modify_table->plan);
    return pg::CustomNode<ModifyNode>::is(plan) || pg::CustomNode<DoNothingNode>::is(plan)
               ? reinterpret_cast<ModifyNode*>(outerPlanState(modify_table))
               : nullptr;
}

void ModifyNode::begin(EState* estate, int flags) {
    details = PlannedWrite::from_private(castNode(CustomScan, scan.ss.ps.plan)->custom_private);
    outerPlanState(this) = source = ExecInitNode(outerPlan(scan.ss.ps.plan), estate, flags);
    scan.ss.ps.resultopsfixed = false;  // the source's slots go up as they are
}

void ModifyNode::attach(ModifyTableState* write) {
    parent = write;
    detour.install<ModifyNode>(write);
    write->mt_epqstate.plan = source->plan;  // a recheck runs only the source
}

TupleTableSlot* ModifyNode::next() {
    Assert(parent != nullptr);
    if (parent->operation == CMD_INSERT) {
        stock_rows.after_passing(parent);
    }
    switch (phase) {
        case Phase::Fresh:
            return start();
        case Phase::Rechecks:
            return pass_on(partial->next_for_stock());
        case Phase::Counting:
            return decide_with_next_row();
        case Phase::Rounds:
            return next_from_rounds();
        case Phase::Stock:
            return pass_on(ExecProcNode(source));
        case Phase::Done:
            break;
    }
    return nullptr;
}

// Sets `partial` and `admission` if the write can have a partial source.
void ModifyNode::choose_source() {
    if (details.query == nullptr || max_parallel_workers_per_gather == 0 || settings::writers() == 1 ||
        !(settings::force || is_sure_to_read_much(source, parent))) {
        return;
    }
    const EState* estate = parent->ps.state;
    PlannedStmt* planned = plan_partial_change({plan_as_usual, pg::copy_node(details.query), estate->es_sourceText,
                                                CURSOR_OPT_PARALLEL_OK, estate->es_param_list_info},
                                               details.code, estate->es_plannedstmt);
    Admission* verdict = planned != nullptr ? admit_change(parent, details, planned) : nullptr;
    if (verdict != nullptr && !verdict->blockers.force_fallback() && verdict->plan.writers > 1) {
        admission = verdict;
        partial = pg::make<PartialChange>(planned, parent);
    }
}

TupleTableSlot* ModifyNode::start() {
    choose_source();
    if (partial == nullptr) {
        phase = Phase::Counting;
        return decide_with_next_row();
    }
    report.is_bulk = true;
    const bool is_done = partial->run(admission, &report);
    phase = is_done ? Phase::Rechecks : Phase::Stock;
    return pass_on(is_done ? partial->next_for_stock() : ExecProcNode(source));
}

TupleTableSlot* ModifyNode::decide_with_next_row() {
    TupleTableSlot* row = ExecProcNode(source);
    const bool is_large = settings::force || (details.known_large && parent->operation == CMD_INSERT);
    const BulkThreshold::Size size = is_large ? BulkThreshold::Size::Many : threshold.add(parent, row);
    if (size == BulkThreshold::Size::Small || (TupIsNull(row) && !is_large)) {
        return pass_on(row);
    }
    if (admission == nullptr) {
        admission = admit_change(parent, details);
    }
    if (admission->blockers.force_fallback()) {
        // A fallback is reported by the count of rows alone, which a user can foresee.
        if (size == BulkThreshold::Size::Many) {
            report_fallback(parent, *admission, &report);
            phase = Phase::Stock;
        }
        return pass_on(row);
    }
    if (TupIsNull(row)) {
        return pass_on(row);
    }
    report.is_bulk = true;
    rounds = pg::make<ChangeRounds>(admission, parent, source, row, &report);
    phase = Phase::Rounds;
    return next_from_rounds();
}

TupleTableSlot* ModifyNode::next_from_rounds() {
    const NextRow next = rounds->next();
    return next.kind == NextRow::Kind::Returning ? detour.send(next.row) : pass_on(next.row);
}

TupleTableSlot* ModifyNode::pass_on(TupleTableSlot* row) {
    if (TupIsNull(row)) {
        stock_rows.add_to(&report);
        phase = Phase::Done;
        return nullptr;
    }
    if (parent->operation == CMD_INSERT) {
        stock_rows.before_passing(parent, row);
    } else {
        ++report.rows_per_writer[policy::kLeader];
    }
    return row;
}

void ModifyNode::explain(ExplainState* output) {
    if (phase == Phase::Fresh && admission == nullptr) {
        choose_source();
    }
    const Admission* verdict = admission != nullptr ? admission : admit_change(parent, details);
    QueryDesc* partial_query = partial != nullptr ? partial->query() : nullptr;
    explain_write(partial_query != nullptr ? SourceKind::Partial : SourceKind::Stock,
                  report.fallback_reasons != NIL ? report.fallback_reasons : verdict->blockers.fallback_reasons(),
                  report, output);
    if (partial_query != nullptr) {
        explain_other_plan(partial_query, output);
        outerPlanState(this) = nullptr;  // the stock source has not run
    }
}

void ModifyNode::end() {
    if (partial != nullptr) {
        partial->end();
    }
    ExecEndNode(source);
}

}  // namespace braid::write
