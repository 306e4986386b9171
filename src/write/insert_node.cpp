#include "braid/write/insert_node.hpp"

#include "braid/pg/nodes.hpp"

namespace braid::write {
namespace {

// A load of unknown size counts as bulk once stock has spent several times longer on it than surveying the target
// and reserving memory will take.
constexpr uint64 kRowsBeforeBulk = 4096;
constexpr uint64 kMoreRowsPerPartition = 16;

// Wide or toasted rows are worth the survey much sooner. Weighing them all would slow small statements.
constexpr uint64 kBytesBeforeBulk = 2 * 1024 * 1024;
constexpr uint64 kRowsPerWeighing = 64;

uint64 rows_before_bulk(const ModifyTableState* parent) {
    Relation target = parent->rootResultRelInfo->ri_RelationDesc;
    if (target->rd_rel->relkind != RELKIND_PARTITIONED_TABLE) {
        return kRowsBeforeBulk;
    }
    const int partitions = PartitionDirectoryLookup(parent->ps.state->es_partition_directory, target)->nparts;
    return kRowsBeforeBulk + kMoreRowsPerPartition * partitions;
}

}  // namespace

void InsertNode::begin(EState* estate, int flags) {
    plan = InsertPlan::from_private(castNode(CustomScan, scan.ss.ps.plan)->custom_private);
    outerPlanState(this) = ExecInitNode(outerPlan(scan.ss.ps.plan), estate, flags);
    scan.ss.ps.resultopsfixed = false;  // the source's slots go up as they are
}

TupleTableSlot* InsertNode::next() {
    passed.after_passing(parent);
    switch (phase) {
        case Phase::Undecided:
            return decide_with_next_row();
        case Phase::Stock:
            return pass_on(ExecProcNode(source()));
        case Phase::Rounds:
            return next_from_rounds();
        case Phase::Strays:
            return next_stray();
        case Phase::Done:
            break;
    }
    return nullptr;
}

TupleTableSlot* InsertNode::decide_with_next_row() {
    if (plan.source != SourceKind::Stock) {
        return run_load(nullptr);
    }
    // Fetching first lets a function in FROM finish outside parallel mode, and spares an empty load a transaction id.
    TupleTableSlot* row = ExecProcNode(source());
    if (rows_passed == 0 && !plan.known_large) {
        rows_to_pass = rows_before_bulk(parent);
    }
    const bool has_many_rows = rows_passed++ >= rows_to_pass;
    if (!has_many_rows && (admission != nullptr || !has_proved_heavy(row))) {
        return pass_on(row);
    }

    if (admission == nullptr) {
        admission = Admission::decide(estate()->es_plannedstmt, plan, !TupIsNull(row));
    }
    if (admission->load != nullptr && !TupIsNull(row)) {
        return run_load(row);
    }
    // A fallback is reported by the count of rows alone, which a user can foresee.
    if (!has_many_rows) {
        return pass_on(row);
    }
    if (admission->blockers.force_fallback()) {
        report.fallback_reasons = admission->blockers.fallback_reasons();
        admission->blockers.report_fallback(RelationGetRelid(parent->rootResultRelInfo->ri_RelationDesc));
    }
    phase = Phase::Stock;
    return pass_on(row);
}

bool InsertNode::has_proved_heavy(TupleTableSlot* row) {
    if (rows_passed % kRowsPerWeighing != 0 || TupIsNull(row)) {
        return false;
    }
    buffer::RowFormer scales(0);
    scales.measure(row, CurrentMemoryContext);
    bytes_passed += kRowsPerWeighing * scales.weight();
    return bytes_passed >= kBytesBeforeBulk;
}

TupleTableSlot* InsertNode::pass_on(TupleTableSlot* row) {
    if (TupIsNull(row)) {
        passed.add_to(&report);
        phase = Phase::Done;
        return nullptr;
    }
    passed.before_passing(parent, row);
    return row;
}

TupleTableSlot* InsertNode::run_load(TupleTableSlot* first_row) {
    Load* load = admission->load;
    load->begin(estate(), source(), &report);
    if (load->shared()->spec.work.needs_rounds()) {
        rounds = pg::make<Rounds>(load, parent, receiver, source(), first_row);
        phase = Phase::Rounds;
        return next_from_rounds();
    }
    if (plan.source == SourceKind::Partial) {
        const PartialSource partial{source(), plan.init_params};
        if (load->start_round(&partial)) {
            load->producer()->drain_share(source());
        }
    } else {
        // The source's own workers start first, or the writers could leave it none.
        load->enter_parallel_mode();
        first_row = plan.source == SourceKind::Gathered ? ExecProcNode(source()) : first_row;
        load->start_round(nullptr);
        load->producer()->drain(source(), first_row, [&] { load->add_workers_if_behind(); });
        ExecShutdownNode(source());
    }
    // Any Gather, even in an initplan, must be gone before parallel mode ends.
    for (PlanState* subplan : pg::each<PlanState*>(estate()->es_subplanstates)) {
        ExecShutdownNode(subplan);
    }
    load->finish_round();
    return finish_load();
}

TupleTableSlot* InsertNode::next_from_rounds() {
    const Rounds::StockRow next = rounds->next();
    if (next.row == nullptr) {
        return finish_load();
    }
    if (!OidIsValid(next.foreign_leaf)) {
        return pass_on(next.row);
    }
    passed.count(next.foreign_leaf);  // ModifyTable may keep it for a batch, and count it later
    return next.row;
}

TupleTableSlot* InsertNode::finish_load() {
    Load* load = admission->load;
    load->finish();
    if (parent->canSetTag) {
        estate()->es_processed += load->rows_written();
    }
    // EXPLAIN works out the rows inserted from these two counts.
    if (load->shared()->spec.skips_conflicts && scan.ss.ps.instrument != nullptr) {
        InstrUpdateTupleCount(scan.ss.ps.instrument, load->rows_written() + load->rows_in_conflict());
        InstrCountTuples2(parent, load->rows_in_conflict());
    }
    stray_slot = ExecInitExtraTupleSlot(estate(), ExecGetResultType(source()), &TTSOpsMinimalTuple);
    phase = Phase::Strays;
    return next_stray();
}

TupleTableSlot* InsertNode::next_stray() {
    if (MinimalTuple row = admission->load->next_stray()) {
        return pass_on(ExecStoreMinimalTuple(row, stray_slot, false));
    }
    std::exchange(admission->load, nullptr)->release();
    return pass_on(nullptr);
}

void InsertNode::end() {
    if (admission != nullptr && admission->load != nullptr) {
        admission->load->release();  // reserved for a statement that never ran
    }
    ExecEndNode(source());
}

}  // namespace braid::write
