#include "braid/write/insert_node.hpp"

#include "braid/pg/nodes.hpp"

namespace braid::write {
namespace {

// A load of unknown size counts as bulk once stock has spent several times longer on it than surveying the target
// and reserving memory will take.
constexpr uint64 kRowsBeforeBulk = 4096;
constexpr uint64 kMoreRowsPerPartition = 16;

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
        case Phase::Strays:
            return next_stray();
        case Phase::Done:
            break;
    }
    return nullptr;
}

TupleTableSlot* InsertNode::decide_with_next_row() {
    if (plan.source != SourceKind::Stock) {
        run_load(nullptr);
        return next_stray();
    }
    // Fetching first lets a function in FROM finish outside parallel mode, and spares an empty load a transaction id.
    TupleTableSlot* row = ExecProcNode(source());
    if (rows_passed == 0 && !plan.known_large) {
        rows_to_pass = rows_before_bulk(parent);
    }
    if (rows_passed++ < rows_to_pass) {
        return pass_on(row);
    }

    if (admission == nullptr) {
        admission = Admission::decide(estate()->es_plannedstmt, plan, !TupIsNull(row));
    }
    if (admission->load != nullptr) {
        run_load(row);
        return next_stray();
    }
    if (admission->blockers.force_fallback()) {
        report.fallback_reasons = admission->blockers.fallback_reasons();
        admission->blockers.report_fallback(RelationGetRelid(parent->rootResultRelInfo->ri_RelationDesc));
    }
    phase = Phase::Stock;
    return pass_on(row);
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

void InsertNode::run_load(TupleTableSlot* first_row) {
    Load* load = admission->load;
    const PartialSource partial{source(), plan.init_params};
    load->enter_parallel_mode(estate());
    // The source's own workers start first, or the writers could leave it none.
    if (plan.source == SourceKind::Gathered) {
        first_row = ExecProcNode(source());
    }
    load->start(plan.source == SourceKind::Partial ? &partial : nullptr);
    if (Producer* producer = load->producer()) {
        producer->drain(source(), plan.source == SourceKind::Partial ? ExecProcNode(source()) : first_row,
                        [&] { load->add_workers_if_behind(); });
    }

    // Any Gather, even in an initplan, must be gone before parallel mode ends.
    if (plan.source != SourceKind::Partial) {
        ExecShutdownNode(source());
    }
    for (PlanState* subplan : pg::each<PlanState*>(estate()->es_subplanstates)) {
        ExecShutdownNode(subplan);
    }
    const uint64 rows = load->finish(&report);
    if (parent->canSetTag) {
        estate()->es_processed += rows;
    }
    stray_slot = ExecInitExtraTupleSlot(estate(), ExecGetResultType(source()), &TTSOpsMinimalTuple);
    phase = Phase::Strays;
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
