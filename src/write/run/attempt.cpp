#include "braid/write/run/attempt.hpp"

#include "braid/pg/nodes.hpp"
#include "braid/pg/subtransaction.hpp"
#include "braid/pg/unsafe/combo_ids.hpp"
#include "braid/pg/unsafe/deadlock_watch.hpp"
#include "braid/write/pipeline/give_way.hpp"

namespace braid::write {
namespace {

// Each earlier command of the transaction costs an attempt two combo ids. They stay until the transaction ends, and
// every later worker copies them. Past the first limit they are made only once a writer has met a row that needs one.
constexpr CommandId kFewCommands = 128;
constexpr size_t kMostComboIds = 400'000;

bool can_afford_combo_ids(CommandId command) { return pg::count_combo_ids() + 2 * size_t{command} <= kMostComboIds; }

// Null for an error that stock would raise too.
const char* cause_of_giving_way(const ErrorData* error, const WritePlan& plan) {
    switch (error->sqlerrcode) {
        case ERRCODE_T_R_DEADLOCK_DETECTED:
            return "the writers met a deadlock with another session";
        case ERRCODE_UNIQUE_VIOLATION:
        case ERRCODE_EXCLUSION_VIOLATION:
            return "two rows had the same key for a moment, so their order decides";
        case kGiveWay:
        case kNeedsComboIds:
            return error->message;
        default:
            return plan.work.checks_updates_afterwards &&
                           ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION
                       ? "a row failed a constraint before the policies had seen it"
                       : nullptr;
    }
}

// Who waits for a finished subtransaction waits for the whole transaction, so a rollback to the caller's savepoint
// would not wake them. A second hold on the id's lock passes to that savepoint. Each takes a place in the lock table.
void keep_id_locked() {
    static TransactionId transaction = InvalidTransactionId;
    static int kept = 0;
    kept = std::exchange(transaction, GetTopTransactionId()) == GetTopTransactionId() ? kept : 0;
    if (kept < max_locks_per_xact) {
        ++kept;
        XactLockTableInsert(GetCurrentTransactionId());
    }
}

}  // namespace

ChangeCounts total_counts(const Leader& leader) {
    ChangeCounts total{};
    for (const ChangeCounts& counts : leader.shared().change_counts) {
        total.add(counts);
    }
    return total;
}

Attempts::Attempts(Admission* admission, ModifyTableState* statement, WriteReport* report)
    : admission_(admission), statement_(statement), report_(report) {
    Assert(admission->plan.is_attempt());
    admission->target.has_combo_ids = statement->ps.state->es_output_cid <= kFewCommands;
}

bool Attempts::run(Write write, void* argument) {
    const bool may_make_combo_ids = can_afford_combo_ids(statement_->ps.state->es_output_cid);
    admission_->target.has_combo_ids = admission_->target.has_combo_ids && may_make_combo_ids;
    ErrorData* error = try_once(write, argument);
    if (error != nullptr && error->sqlerrcode == kNeedsComboIds && may_make_combo_ids) {
        admission_->target.has_combo_ids = true;
        error = try_once(write, argument);
    }
    if (error == nullptr) {
        return true;
    }
    const char* cause = cause_of_giving_way(error, admission_->plan);
    if (cause == nullptr) {
        ReThrowError(error);
    }
    report_->fallback_reasons =
        pg::list_of({psprintf("%s. pg_braid gave way, and stock wrote the remaining rows.", cause)});
    return false;
}

ErrorData* Attempts::try_once(Write write, void* argument) {
    MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "braid attempt", ALLOCSET_DEFAULT_SIZES);
    WriteReport report;
    ChangeCounts counts{};
    uint64 rows = 0;
    const bool has_savepoint = IsSubTransaction();
    auto attempt = [&] {
        MemoryContextSwitchTo(memory);
        PushActiveSnapshot(statement_->ps.state->es_snapshot);
        Admission own = *admission_;
        own.blockers = {};
        Leader* leader = Leader::reserve(&own);
        if (leader == nullptr) {
            give_way("shared memory could not be reserved");
        }
        const uint64 source_rows = write(leader, &report, argument);
        counts = total_counts(*leader);
        counts.source_rows = source_rows;
        rows = leader->rows_written();
        leader->release();
        PopActiveSnapshot();
        if (has_savepoint) {
            keep_id_locked();
        }
    };
    ErrorData* error = pg::catch_in_subtransaction(
        pg::inside_trigger() ? 2 : 1, [](void* call) { (*static_cast<decltype(attempt)*>(call))(); }, &attempt);
    pg::deadlock_watch::stop();
    if (error == nullptr) {
        report_->add(report);
        count(rows, counts);
    }
    MemoryContextDelete(memory);
    return error;
}

// EXPLAIN works out the rows that were inserted or skipped from these and the source's count.
void Attempts::count(uint64 rows, const ChangeCounts& counts) {
    statement_->ps.state->es_processed += statement_->canSetTag ? rows : 0;
    statement_->mt_merge_inserted += static_cast<double>(counts.inserted);
    statement_->mt_merge_updated += static_cast<double>(counts.updated);
    statement_->mt_merge_deleted += static_cast<double>(counts.deleted);
    InstrCountTuples2(statement_, counts.conflicts);
    InstrCountFiltered1(statement_, counts.filtered_conflicts);
    if (Instrumentation* source = outerPlanState(statement_)->instrument) {
        InstrUpdateTupleCount(source, static_cast<double>(counts.source_rows));
    }
}

}  // namespace braid::write
