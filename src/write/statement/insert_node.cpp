#include "braid/write/statement/insert_node.hpp"

#include "braid/pg/nodes.hpp"
#include "braid/write/pipeline/numbered_scan.hpp"
#include "braid/write/report/bulk_writes.hpp"
#include "braid/write/run/insert_steps.hpp"
#include "braid/write/statement/statement_admission.hpp"
#include "braid/write/statement/statement_records.hpp"
#include "braid/write/statement/write_explain.hpp"

namespace braid::write {

InsertNode* InsertNode::below(PlanState* modify_table) {
    return Methods::is(outerPlan(modify_table->plan)) ? Methods::state_of(outerPlanState(modify_table)) : nullptr;
}

void InsertNode::attach(ModifyTableState* write) {
    parent = write;
    detour.install<InsertNode>(write);
}

Admission* InsertNode::admit() const {
    return admit_insert(estate()->es_plannedstmt, castNode(ModifyTable, parent->ps.plan), details);
}

void InsertNode::begin(EState* estate, int flags) {
    details = PlannedWrite::from_private(castNode(CustomScan, scan.ss.ps.plan)->custom_private);
    outerPlanState(this) = ExecInitNode(outerPlan(scan.ss.ps.plan), estate, flags);
    scan.ss.ps.resultopsfixed = false;  // the source's slots go up as they are
}

TupleTableSlot* InsertNode::next() {
    Assert(parent != nullptr);
    stock_rows.after_passing(parent);
    switch (phase) {
        case Phase::Undecided:
            return decide_with_next_rows();
        case Phase::Stock:
            return pass_on(ExecProcNode(child()));
        case Phase::Rounds:
            return next_from_rounds();
        case Phase::ChangedLeaves:
            return next_changed_leaf_row();
        case Phase::Done:
            break;
    }
    return nullptr;
}

TupleTableSlot* InsertNode::decide_with_next_rows() {
    if (details.source != SourceKind::Stock) {
        return run_load(nullptr);
    }
    // Fetching first lets a function in FROM finish outside parallel mode, and spares an empty load a transaction id.
    for (;;) {
        if (const std::optional<TupleTableSlot*> result = place(ExecProcNode(child()))) {
            return *result;
        }
    }
}

std::optional<TupleTableSlot*> InsertNode::place(TupleTableSlot* row) {
    const BulkThreshold::Size size = details.known_large ? BulkThreshold::Size::Many : threshold.add(parent, row);
    if (size != BulkThreshold::Size::Small && admission == nullptr) {
        admission = admit();
    }
    report.is_bulk = size == BulkThreshold::Size::Many;
    if (!TupIsNull(row) && is_time_for_workers()) {
        finish_batches();
        if (leader != nullptr || (leader = Leader::reserve(admission)) != nullptr) {
            return run_load(row);
        }
    }
    // A fallback is reported by the count of rows alone, which a user can foresee.
    if (report.is_bulk && admission->blockers.force_fallback()) {
        report_fallback(parent, *admission, &report);
        phase = Phase::Stock;
    } else if (!TupIsNull(row)) {
        if (threshold.is_at_first_batch()) {
            batches = EarlyBatches::for_statement(parent, details.code.source);
        }
        if (batches != nullptr && batches->add(row)) {
            return std::nullopt;
        }
    }
    finish_batches();
    return pass_on(row);
}

// Stock checks foreign keys when the statement ends, so the time so far says nothing about a table that has some.
bool InsertNode::is_time_for_workers() {
    const bool is_admitted = admission != nullptr && !admission->blockers.force_fallback();
    if (is_admitted && (details.known_large || !admission->plan.leader_reads || admission->plan.writers_check_keys)) {
        return true;
    }
    const size_t leaves = batches != nullptr ? batches->leaves_with_rows() : is_admitted ? admission->leaves.size() : 0;
    return patience.has_run_out(leaves) && is_admitted;
}

void InsertNode::finish_batches() {
    if (batches != nullptr) {
        std::exchange(batches, nullptr)->finish(&report);
    }
}

TupleTableSlot* InsertNode::pass_on(TupleTableSlot* row) {
    if (TupIsNull(row)) {
        stock_rows.add_to(&report);
        phase = Phase::Done;
        return nullptr;
    }
    stock_rows.before_passing(parent, row);
    return row;
}

TupleTableSlot* InsertNode::run_load(TupleTableSlot* first_row) {
    Assert(phase == Phase::Undecided && leader != nullptr && leader->plan().source == details.source);
    if (ChunkRing* chunks = leader->shared().block_chunks) {
        source = pg::make<NumberedScan>(child(), details.numbered_column, chunks);
    } else if (source == nullptr) {
        source = pg::make<RowSource>(child(), details.init_params);
    }
    leader->begin(estate(), source, &report);
    if (!leader->plan().work.needs_rounds()) {
        leader->write_whole_source(first_row);
        return finish_load();
    }
    auto* steps = pg::make<InsertSteps>(parent, leader->plan(), leader->leaves(), leader->buffer_ring(),
                                        pg::make<LeadersIndexes>(&leader->locks(), leader->leaves().size(), estate()));
    rounds = pg::make<Rounds>(leader, steps, source, first_row);
    phase = Phase::Rounds;
    return next_from_rounds();
}

TupleTableSlot* InsertNode::next_from_rounds() {
    const NextRow next = rounds->next();
    if (next.kind != NextRow::Kind::ForStock) {
        return next.kind == NextRow::Kind::Returning ? detour.send(next.row) : finish_load();
    }
    if (!OidIsValid(next.foreign_leaf)) {
        return pass_on(next.row);
    }
    stock_rows.count(next.foreign_leaf);  // ModifyTable may keep it for a batch, and count it later
    return next.row;
}

TupleTableSlot* InsertNode::finish_load() {
    leader->finish();
    if (parent->canSetTag) {
        estate()->es_processed += leader->rows_written();
    }
    // A write in a CTE or from a rule has no other count.
    if (!parent->canSetTag && scan.ss.ps.instrument != nullptr) {
        InstrUpdateTupleCount(scan.ss.ps.instrument, static_cast<double>(leader->rows_written()));
    }
    changed_leaf_slot = ExecInitExtraTupleSlot(estate(), ExecGetResultType(child()), &TTSOpsMinimalTuple);
    phase = Phase::ChangedLeaves;
    return next_changed_leaf_row();
}

TupleTableSlot* InsertNode::next_changed_leaf_row() {
    if (MinimalTuple row = leader->next_changed_leaf_row()) {
        return pass_on(ExecStoreMinimalTuple(row, changed_leaf_slot, false));
    }
    std::exchange(leader, nullptr)->release();
    return pass_on(nullptr);
}

void InsertNode::explain(ExplainState* output) {
    const Admission* verdict = admission != nullptr ? admission : admit();
    explain_write(details.source, verdict->blockers.fallback_reasons(), report, output);
}

void InsertNode::end() {
    if (leader != nullptr) {
        leader->release();  // reserved for a statement that never ran
    }
    ExecEndNode(child());
}

}  // namespace braid::write
