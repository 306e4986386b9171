// A worker connects as its job's owner, and alternates between two transactions: one claims a batch, one runs it.
// The first holds the job's lock, and is short. The second holds only a row lock on its batch, and marks the batch done
// in the commit that stores its rows.

#include "braid/backfill/batch.hpp"
#include "braid/backfill/claim.hpp"
#include "braid/backfill/launcher.hpp"
#include "braid/backfill/signals.hpp"
#include "braid/pg/compat.hpp"
#include "braid/settings.hpp"

namespace braid::backfill {
namespace {

constexpr int64 kFirstBackOff = 50'000;
constexpr int64 kLongestBackOff = 2'000'000;
constexpr int64 kHeadCountInterval = 200'000;
constexpr int kSuccessorDelayMs = 2000;

enum class Purpose { Bookkeeping, Batch };

// Returns the error, if there is one, after rolling back.
template <typename Body>
ErrorData* try_transaction(Purpose purpose, Body body) {
    MemoryContext memory = CurrentMemoryContext;
    ErrorData* volatile error = nullptr;
    PG_TRY();
    {
        SetCurrentStatementStartTimestamp();
        StartTransactionCommand();
        XactIsoLevel = XACT_READ_COMMITTED;  // each query must see what the lock's last holder wrote
        // If the owner's transactions are read-only, the batch fails, and that must be recorded.
        XactReadOnly = XactReadOnly && purpose == Purpose::Batch;
        PushActiveSnapshot(GetTransactionSnapshot());
        MemoryContextSwitchTo(memory);
        body();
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
    MemoryContextSwitchTo(memory);
    return error;
}

bool is_worth_retrying(const ErrorData* error) {
    return error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE || error->sqlerrcode == ERRCODE_T_R_DEADLOCK_DETECTED ||
           error->sqlerrcode == ERRCODE_T_R_SERIALIZATION_FAILURE;
}

const char* describe_failure(const ErrorData* error, const std::optional<KeyRange>& range) {
    StringInfo text = makeStringInfo();
    appendStringInfoString(text, error->message);
    if (error->detail != nullptr) {
        appendStringInfo(text, ": %s", error->detail);
    }
    if (range) {
        appendStringInfo(text, " [keys %s up to %s]",
                         range->after != NIL ? psprintf("after %s", describe_key(range->after)) : "from the start",
                         describe_key(range->up_to));
    }
    return text->data;
}

class Worker {
public:
    explicit Worker(const WorkerRequest& request) : request_(request) {}

    // False when the worker should exit.
    bool take_turn() {
        claim_ = {};
        range_.reset();
        const ErrorData* error = try_transaction(Purpose::Bookkeeping, [&] { claim(); });
        if (error == nullptr && claim_.action == Claim::Action::Run) {
            error = try_transaction(Purpose::Batch, [&] { run(); });
        }
        if (error != nullptr) {
            recover_from(error);
            return true;
        }
        back_off_us_ = kFirstBackOff;
        if (claim_.action == Claim::Action::Wait) {
            idle_for(claim_.wait_us);
        }
        return claim_.action != Claim::Action::Leave;
    }

private:
    // Joining and leaving happen under the job's lock, so a job that is resumed never counts on a worker that is
    // about to exit.
    void claim() {
        lock_job(request_.job);
        // A claim that is lost in a crash is made again. Its batch commits later, and so cannot survive without it.
        pg::apply_settings({{"synchronous_commit", "off"}}, GUC_ACTION_LOCAL);
        const std::optional<Job> job = store_exists() ? Job::load(request_.job) : std::nullopt;
        if (job && job->owner == request_.owner && job->may_run()) {
            claim_among_others(*job);
        }
        if (claim_.action == Claim::Action::Leave) {
            pgstat_report_appname("");
        }
    }

    void claim_among_others(const Job& job) {
        const TimestampTz now = GetCurrentTimestamp();
        std::optional<int> others;
        if (!has_joined_ || std::abs(now - counted_at_) >= kHeadCountInterval) {
            others = count_workers(job);
            counted_at_ = now;
        }
        if (others >= job.workers) {
            return;
        }
        has_joined_ = true;
        pgstat_report_appname(psprintf("pg_braid backfill %d", job.id));  // what braid.backfill_workers() counts
        claim_batch(job, &claim_);
        if (claim_.action == Claim::Action::Run && others && *others + 1 < job.workers) {
            try_start_worker({request_.database, request_.owner, request_.job, 0});
        }
    }

    void run() {
        Assert(claim_.action == Claim::Action::Run && claim_.stream != nullptr);
        pgstat_report_activity(STATE_RUNNING, psprintf("backfill from %s", claim_.stream->source_name));
        pg::apply_settings({{"search_path", claim_.stream->search_path}}, GUC_ACTION_LOCAL);
        run_batch(*claim_.stream, claim_.slot, &range_);
    }

    void recover_from(const ErrorData* error) {
        if (claim_.stream != nullptr) {
            record(error);
        } else if (!is_worth_retrying(error)) {
            ReThrowError(const_cast<ErrorData*>(error));
        }
        if (is_worth_retrying(error)) {
            // Uneven, so that workers which deadlock with each other do not meet again.
            idle_for(static_cast<int64>(pg_prng_uint64_range(&pg_global_prng_state, back_off_us_ / 2, back_off_us_)));
            back_off_us_ = std::min(2 * back_off_us_, kLongestBackOff);
        }
    }

    // If this fails too, the batch is still pending, and the error comes again.
    void record(const ErrorData* error) const {
        static StoreQuery note_lock(R"(
            UPDATE braid.backfill_streams SET blocked_at = clock_timestamp() WHERE job = $1 AND number = $2)");
        static StoreQuery note_failure(R"(
            UPDATE braid.backfill_streams SET error_code = $3, error = $4
            WHERE job = $1 AND number = $2 AND error IS NULL)");
        const Stream& stream = *claim_.stream;
        const char* failure = describe_failure(error, range_);
        if (!is_worth_retrying(error)) {
            ereport(LOG, errcode(error->sqlerrcode),
                    errmsg("backfill from %s failed: %s", stream.source_name, failure));
        }
        ErrorData* second = try_transaction(Purpose::Bookkeeping, [&] {
            lock_job(stream.job);
            if (is_worth_retrying(error)) {
                note_lock({stream.job, stream.number});
            } else {
                note_failure({stream.job, stream.number, unpack_sql_state(error->sqlerrcode), failure});
            }
        });
        if (second != nullptr && !is_worth_retrying(second)) {
            ReThrowError(second);
        }
    }

    static void idle_for(int64 microseconds) {
        pgstat_report_activity(STATE_IDLE, nullptr);
        sleep_for(microseconds);
    }

    WorkerRequest request_;
    Claim claim_;
    std::optional<KeyRange> range_;
    bool has_joined_ = false;
    TimestampTz counted_at_ = 0;
    int64 back_off_us_ = kFirstBackOff;
};

// A worker that is terminated, or fails outside any stream, does not take its job with it.
void leave_successor(int exit_code, Datum request) {
    if (exit_code != 0) {
        WorkerRequest successor = *reinterpret_cast<const WorkerRequest*>(DatumGetPointer(request));
        successor.delay_ms = kSuccessorDelayMs;
        request_worker(successor);
    }
}

void configure_session() {
    // The job's workers are its parallelism. Each writes its batches alone.
    pg::apply_settings({{"max_parallel_workers_per_gather", "0"},
                        {"braid.max_writers", "1"},
                        {"braid.write_mem", "1MB"},
                        {"braid.on_fallback", "silent"}},
                       GUC_ACTION_SET);
    settings::expects_bulk_loads = true;
    // It would end the process, and each successor in the same batch, with nothing recorded.
    if (pg::kHasTransactionTimeout) {
        pg::apply_settings({{"transaction_timeout", "0"}}, GUC_ACTION_SET);
    }
    // Below the default deadlock_timeout, so that the job gives way before the application is chosen as the victim.
    if (LockTimeout == 0) {
        pg::apply_settings({{"lock_timeout", "500ms"}}, GUC_ACTION_SET);
    }
}

}  // namespace

extern "C" PGDLLEXPORT void braid_backfill_worker(Datum /*unused*/) {
    static WorkerRequest request;
    std::memcpy(&request, MyBgworkerEntry->bgw_extra, sizeof(request));
    accept_signals();
    ResetLatch(MyLatch);
    sleep_for(int64{request.delay_ms} * 1000);
    BackgroundWorkerInitializeConnectionByOid(request.database, request.owner, 0);
    before_shmem_exit(leave_successor, PointerGetDatum(&request));
    configure_session();

    Worker worker(request);
    MemoryContext memory = AllocSetContextCreate(TopMemoryContext, "braid backfill", ALLOCSET_DEFAULT_SIZES);
    while (pg::in_context(memory, [&] { return worker.take_turn(); })) {
        MemoryContextReset(memory);
        pgstat_report_stat(false);
        CHECK_FOR_INTERRUPTS();
        if (std::exchange(ConfigReloadPending, false)) {
            ProcessConfigFile(PGC_SIGHUP);
        }
    }
}

}  // namespace braid::backfill
