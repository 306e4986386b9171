#include "braid/backfill/attempts.hpp"

#include "braid/backfill/batch.hpp"
#include "braid/backfill/stream_settings.hpp"
#include "braid/pg/unsafe/deadlock_watch.hpp"

namespace braid::backfill {
namespace {

// Users' triggers raise any code that they like, so this lists the errors that are not about a row.
bool may_be_a_rows_fault(const ErrorData* error) {
    constexpr std::array kGeneral{
        ERRCODE_CONNECTION_EXCEPTION,  ERRCODE_FEATURE_NOT_SUPPORTED,  ERRCODE_INVALID_TRANSACTION_STATE,
        ERRCODE_TRANSACTION_ROLLBACK,  ERRCODE_INSUFFICIENT_RESOURCES, ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
        ERRCODE_OPERATOR_INTERVENTION, ERRCODE_SYSTEM_ERROR,           ERRCODE_SYNTAX_ERROR_OR_ACCESS_RULE_VIOLATION};
    const bool violates_policy = error->funcname != nullptr && strcmp(error->funcname, "ExecWithCheckOptions") == 0;
    return violates_policy || std::ranges::count(kGeneral, ERRCODE_TO_CATEGORY(error->sqlerrcode)) == 0;
}

ErrorData* try_batch(Batch* batch) {
    return try_transaction(Purpose::Batch, [&] {
        apply_settings_of(*batch->stream, GUC_ACTION_LOCAL);
        with_rows_that_it_sees(*batch->stream, [&] {
            batch->run();
            return true;
        });
    });
}

}  // namespace

ErrorData* try_transaction(Purpose purpose, void (*body)(void*), void* argument) {
    MemoryContext memory = CurrentMemoryContext;
    ErrorData* volatile error = nullptr;
    // The job is the one to end a deadlock, and never the application.
    pg::deadlock_watch::start(pg::deadlock_watch::Span::Transaction);
    PG_TRY();
    {
        SetCurrentStatementStartTimestamp();
        StartTransactionCommand();
        XactIsoLevel = XACT_READ_COMMITTED;  // each query must see what the lock's last holder wrote
        // If the owner's transactions are read-only, the batch fails, and that must be recorded.
        XactReadOnly = XactReadOnly && purpose == Purpose::Batch;
        PushActiveSnapshot(GetTransactionSnapshot());
        MemoryContextSwitchTo(memory);
        body(argument);
        PopActiveSnapshot();
        CommitTransactionCommand();
    }
    PG_CATCH();
    {
        HOLD_INTERRUPTS();
        disable_all_timeouts(false);
        QueryCancelPending = false;
        MemoryContextSwitchTo(memory);
        error = CopyErrorData();
        FlushErrorState();
        AbortOutOfAnyTransaction();
        RESUME_INTERRUPTS();
    }
    PG_END_TRY();
    pg::deadlock_watch::stop(pg::deadlock_watch::Span::Transaction);
    MemoryContextSwitchTo(memory);
    return error;
}

bool is_worth_retrying(const ErrorData* error) {
    return error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE || error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED ||
           error->sqlerrcode == ERRCODE_T_R_SERIALIZATION_FAILURE;
}

Attempts::Attempts() : memory_(AllocSetContextCreate(TopMemoryContext, "braid batch", ALLOCSET_DEFAULT_SIZES)) {}

Failure Attempts::run(const Claim& claim) {
    Assert(claim.action == Claim::Action::Run && claim.stream != nullptr);
    bool skips = false;
    for (int64 suspects = 0;;) {  // one of so many rows at the start of the range is known to fail
        MemoryContextReset(memory_);
        Batch batch{.stream = claim.stream,
                    .slot = claim.slot,
                    .limit = {.rows = suspects > 0 ? (suspects + 1) / 2 : rows_among_locks_, .bytes = claim.most_bytes},
                    .skips = skips,
                    .looks_for_rescans = suspects == 0 && rescans_.begin_batch(*claim.stream)};
        const ErrorData* error = pg::in_context(memory_, [&] { return try_batch(&batch); });
        if (error == nullptr) {
            rows_among_locks_ = INT64_MAX;
            suspects -= batch.walk.rows;
            if (suspects <= 0 || !batch.walk.has_rest || skips) {
                return {};
            }
        } else if (batch.walk.rows == 0 || !may_be_a_rows_fault(error) || skips) {
            // A mirror locks its rows. Among those that the application keeps changing, only a few are free at once.
            if (claim.stream->is_mirror && is_worth_retrying(error) && batch.walk.rows > 0) {
                rows_among_locks_ = std::max<int64>(std::min(batch.walk.rows, rows_among_locks_) / 2, 1);
            }
            return {error, batch.range};
        } else if (batch.limit.rows > 1) {
            suspects = std::min(batch.walk.rows, batch.limit.rows);
        } else if (batch.has_skipped_key()) {
            skips = true;
            suspects = 1;
        } else {
            return {error, batch.range, batch.walk.limit_key};
        }
    }
}

}  // namespace braid::backfill
