#include "braid/write/statement/insert_node.hpp"

#include "braid/pg/nodes.hpp"
#include "braid/write/report/bulk_writes.hpp"
#include "braid/write/report/fallback_notice.hpp"
#include "braid/write/run/triggers_and_returning.hpp"
#include "braid/write/statement/insert_admission.hpp"
#include "braid/write/statement/write_explain.hpp"

namespace braid::write {
namespace {

// A load of unknown size counts as bulk once stock has spent several times longer on it than surveying the target
// and reserving memory will take. That is at kBulkRows, and later among many partitions.
constexpr uint64 kMoreRowsPerPartition = 16;

// Wide or toasted rows are worth the survey much sooner. Weighing them all would slow small statements.
constexpr uint64 kBytesBeforeBulk = 2 * 1024 * 1024;
constexpr uint64 kRowsPerWeighing = 64;

uint64 rows_before_bulk(const ModifyTableState* parent) {
    Relation target = parent->rootResultRelInfo->ri_RelationDesc;
    if (target->rd_rel->relkind != RELKIND_PARTITIONED_TABLE) {
        return kBulkRows;
    }
    const int partitions = PartitionDirectoryLookup(parent->ps.state->es_partition_directory, target)->nparts;
    return kBulkRows + kMoreRowsPerPartition * partitions;
}

}  // namespace

InsertNode* InsertNode::below(PlanState* modify_table) {
    return Methods::is(outerPlan(modify_table->plan)) ? Methods::state_of(outerPlanState(modify_table)) : nullptr;
}

void InsertNode::begin(EState* estate, int flags) {
    details = PlannedInsert::from_private(castNode(CustomScan, scan.ss.ps.plan)->custom_private);
    outerPlanState(this) = ExecInitNode(outerPlan(scan.ss.ps.plan), estate, flags);
    scan.ss.ps.resultopsfixed = false;  // the source's slots go up as they are
}

TupleTableSlot* InsertNode::next() {
    Assert(parent != nullptr);
    stock_rows.after_passing(parent);
    switch (phase) {
        case Phase::Undecided:
            return decide_with_next_row();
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

TupleTableSlot* InsertNode::decide_with_next_row() {
    if (details.source != SourceKind::Stock) {
        return run_load(nullptr);
    }
    // Fetching first lets a function in FROM finish outside parallel mode, and spares an empty load a transaction id.
    TupleTableSlot* row = ExecProcNode(child());
    if (rows_passed == 0 && !details.known_large) {
        rows_to_pass = rows_before_bulk(parent);
    }
    const bool has_many_rows = rows_passed++ >= rows_to_pass;
    if (!has_many_rows && (admission != nullptr || !has_proved_heavy(row))) {
        return pass_on(row);
    }

    if (admission == nullptr) {
        admission = admit_insert(estate()->es_plannedstmt, details);
        leader = admission->blockers.force_fallback() || TupIsNull(row) ? nullptr : Leader::reserve(admission);
    }
    if (leader != nullptr && !TupIsNull(row)) {
        return run_load(row);
    }
    // A fallback is reported by the count of rows alone, which a user can foresee.
    if (!has_many_rows) {
        return pass_on(row);
    }
    if (admission->blockers.force_fallback()) {
        report.fallback_reasons = admission->blockers.fallback_reasons();
        report.is_bulk = true;
        announce_fallback(admission->target.table, report.fallback_reasons);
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
        stock_rows.add_to(&report);
        phase = Phase::Done;
        return nullptr;
    }
    stock_rows.before_passing(parent, row);
    return row;
}

TupleTableSlot* InsertNode::run_load(TupleTableSlot* first_row) {
    Assert(phase == Phase::Undecided && leader != nullptr && leader->plan().source == details.source);
    if (source == nullptr) {
        source = pg::make<RowSource>(child(), details.init_params);
    }
    leader->begin(estate(), source, &report);
    if (!leader->plan().work.needs_rounds()) {
        leader->write_whole_source(first_row);
        return finish_load();
    }
    auto* steps = pg::make<TriggersAndReturning>(parent, receiver, *leader);
    rounds = pg::make<Rounds>(leader, steps, source, first_row);
    phase = Phase::Rounds;
    return next_from_rounds();
}

TupleTableSlot* InsertNode::next_from_rounds() {
    const Rounds::StockRow next = rounds->next();
    if (next.row == nullptr) {
        return finish_load();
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
    // Under ON CONFLICT, EXPLAIN works out the rows inserted from these two counts. A write from a rule has no other.
    const bool has_conflicts = castNode(ModifyTable, parent->ps.plan)->onConflictAction != ONCONFLICT_NONE;
    if ((has_conflicts || !parent->canSetTag) && scan.ss.ps.instrument != nullptr) {
        InstrUpdateTupleCount(scan.ss.ps.instrument, leader->rows_written() + leader->rows_skipped());
        InstrCountTuples2(parent, leader->rows_skipped());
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
    const Admission* verdict = admission != nullptr ? admission : admit_insert(estate()->es_plannedstmt, details);
    explain_write(details.source, verdict->blockers.fallback_reasons(), report, output);
}

void InsertNode::end() {
    if (leader != nullptr) {
        leader->release();  // reserved for a statement that never ran
    }
    ExecEndNode(child());
}

}  // namespace braid::write
