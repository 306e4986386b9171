// A worker connects as its job's owner, and alternates between two transactions: one claims a batch, one runs it.
// The first holds the job's lock, and is short. The second holds only a row lock on its batch, and marks the batch done
// in the commit that stores its rows.

#include "braid/backfill/attempts.hpp"
#include "braid/backfill/pool.hpp"
#include "braid/backfill/signals.hpp"
#include "braid/pg/compat.hpp"

namespace braid::backfill {
namespace {

constexpr int64 kFirstBackOff = 50'000;
constexpr int64 kLongestBackOff = 2'000'000;
constexpr int64 kHeadCountInterval = 200'000;
constexpr int kSuccessorDelayMs = 2000;

const char* describe_failure(const Failure& failure) {
    StringInfo text = makeStringInfo();
    appendStringInfoString(text, failure.error->message);
    if (failure.error->detail != nullptr) {
        appendStringInfo(text, ": %s", failure.error->detail);
    }
    if (failure.key != NIL) {
        appendStringInfo(text, " [key %s]", describe_key(failure.key));
    } else if (const std::optional<KeyRange>& range = failure.range) {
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
        Failure failure{try_transaction(Purpose::Bookkeeping, [&] { claim(); })};
        if (failure.error == nullptr && claim_.action == Claim::Action::Run) {
            failure = run();
        }
        if (failure.error != nullptr) {
            recover_from(failure);
            return true;
        }
        back_off_us_ = kFirstBackOff;
        if (claim_.action == Claim::Action::Wait) {
            idle_for(claim_.wait_us);
            waited_us_ += claim_.wait_us;
        }
        return claim_.action != Claim::Action::Leave;
    }

private:
    // Joining and leaving happen under the job's lock, so a job that is resumed never counts on a worker that is
    // about to exit.
    void claim() {
        // One that has not joined does not wait for the lock, which the job's owner can hold for ever.
        if (!has_joined_ && !keeps_seat()) {
            give_up_seat();
            return;
        }
        lock_job(request_.job);
        // A claim that is lost in a crash is made again. Its batch commits later, and so cannot survive without it.
        pg::apply_settings({{"synchronous_commit", "off"}}, GUC_ACTION_LOCAL);
        std::optional<Job> job = store_exists() ? Job::load(request_.job) : std::nullopt;
        if (job && job->owner == request_.owner && SearchSysCacheExists1(AUTHOID, job->owner) && job->may_run()) {
            charge_for_wal(&*job, std::exchange(wal_bytes_, 0));
            claim_among_others(*job);
        }
        if (claim_.action == Claim::Action::Leave) {
            report_standing(request_.job, Standing::Leaving);
        }
    }

    // Under a rate, a worker calls another only if it has had no rest, and leaves if it mostly rests.
    void claim_among_others(const Job& job) {
        const TimestampTz now = GetCurrentTimestamp();
        const int64 elapsed = std::abs(now - counted_at_);
        if (has_joined_ && elapsed < kHeadCountInterval) {
            claim_batch(job, &claim_);
            return;
        }
        const int others = count_workers(job.id, job.owner);
        const bool was_busy = has_joined_ && waited_us_ == 0;
        if (others >= job.workers || (others > 0 && waited_us_ > elapsed / 2)) {
            return;
        }
        if (has_joined_ && !keeps_seat()) {
            give_up_seat();
            return;
        }
        counted_at_ = now;
        waited_us_ = 0;
        has_joined_ = true;
        report_standing(job.id, Standing::Joined);
        claim_batch(job, &claim_);
        if (claim_.action == Claim::Action::Run && others + 1 < job.workers && (was_busy || !claim_.is_throttled)) {
            request_worker({request_.database, request_.owner, request_.job, 0});
        }
    }

    void give_up_seat() const {
        if (count_workers(request_.job, request_.owner) == 0) {
            enqueue({request_.database, request_.owner, request_.job, 0});
        }
    }

    Failure run() {
        // Here, and not at the start, so that a library which fails to load fails the stream.
        if (!has_libraries_) {
            if (const ErrorData* error = try_transaction(Purpose::Batch, [] { process_session_preload_libraries(); })) {
                return {error};
            }
            has_libraries_ = true;
        }
        pgstat_report_activity(STATE_RUNNING, psprintf("backfill from %s", claim_.stream->source_name));
        const uint64 wal_before = pgWalUsage.wal_bytes;
        const Failure failure = attempts_.run(claim_);
        wal_bytes_ += static_cast<int64>(pgWalUsage.wal_bytes - wal_before);
        return failure;
    }

    void recover_from(const Failure& failure) {
        if (claim_.stream != nullptr) {
            record(failure);
        } else if (!is_worth_retrying(failure.error)) {
            ReThrowError(const_cast<ErrorData*>(failure.error));
        } else {
            has_joined_ = false;  // the job's lock is taken, and may stay so
            report_standing(request_.job, Standing::Starting);
        }
        if (is_worth_retrying(failure.error)) {
            // Uneven, so that workers which deadlock with each other do not meet again.
            idle_for(static_cast<int64>(pg_prng_uint64_range(&pg_global_prng_state, back_off_us_ / 2, back_off_us_)));
            back_off_us_ = std::min(2 * back_off_us_, kLongestBackOff);
        }
    }

    // If this fails too, the batch is still pending, and the error comes again.
    void record(const Failure& failure) const {
        const Stream& stream = *claim_.stream;
        const ErrorData* error = failure.error;
        const char* text = describe_failure(failure);
        if (!is_worth_retrying(error)) {
            ereport(LOG, errcode(error->sqlerrcode), errmsg("backfill from %s failed: %s", stream.source_name, text));
        }
        ErrorData* second = try_transaction(Purpose::Bookkeeping, [&] {
            lock_job(stream.job);
            if (is_worth_retrying(error)) {
                update_row(stream.key(), {{"blocked_at", pg::Value::time(GetCurrentTimestamp())}});
            } else if (const std::optional<pg::Row> row = read_row(stream.key()); row && !row->datum("error")) {
                update_row(stream.key(), {{"error_code", unpack_sql_state(error->sqlerrcode)},
                                          {"error", text},
                                          {"error_hint", error->hint},
                                          {"failed_key", failure.key != NIL ? describe_key(failure.key) : nullptr}});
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
    Attempts attempts_;
    bool has_joined_ = false;
    bool has_libraries_ = false;
    TimestampTz counted_at_ = 0;
    int64 waited_us_ = 0;  // since then, for a rate or a limit
    int64 wal_bytes_ = 0;  // not yet charged to the job
    int64 back_off_us_ = kFirstBackOff;
};

// A worker that is terminated, or fails outside any stream, does not take its job with it.
void leave_successor(int exit_code, Datum request) {
    if (exit_code != 0) {
        WorkerRequest successor = *reinterpret_cast<const WorkerRequest*>(DatumGetPointer(request));
        successor.delay_ms = kSuccessorDelayMs;
        request_successor(successor);
    }
}

void configure_session() {
    // The job's workers are its parallelism. Each writes its batches alone.
    pg::apply_settings({{"max_parallel_workers_per_gather", "0"},
                        {"braid.max_writers", "1"},
                        {"braid.write_mem", "1MB"},
                        {"braid.on_fallback", "silent"}},
                       GUC_ACTION_SET);
    // It would end the process, and each successor in the same batch, with nothing recorded.
    if (pg::kHasTransactionTimeout) {
        pg::apply_settings({{"transaction_timeout", "0"}}, GUC_ACTION_SET);
    }
    // A batch that waits keeps the application waiting for the rows that it has locked.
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
    report_standing(request.job, Standing::Starting);
    before_shmem_exit(leave_successor, PointerGetDatum(&request));
    configure_session();

    Worker worker(request);
    MemoryContext memory = AllocSetContextCreate(TopMemoryContext, "braid backfill", ALLOCSET_DEFAULT_SIZES);
    while (pg::in_context(memory, [&] { return worker.take_turn(); })) {
        MemoryContextReset(memory);
        pgstat_report_stat(false);
        CHECK_FOR_INTERRUPTS();
        reload_settings_if_asked();
    }
}

}  // namespace braid::backfill
