// braid.backfill_wait().

#include "braid/backfill/arguments.hpp"
#include "braid/backfill/launcher.hpp"
#include "braid/backfill/signals.hpp"
#include "braid/pg/result_rows.hpp"

namespace braid::backfill {
namespace {

constexpr int64 kShortestPoll = 5'000;
constexpr int64 kLongestPoll = 250'000;
constexpr int64 kPollsPerElapsedTime = 50;
constexpr int64 kReportInterval = 5 * USECS_PER_SEC;

void require_visible_progress(const Job& job, bool can_commit) {
    if (!job.is_started) {
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("backfill job \"%s\" has not been started", job.name));
    }
    if (!can_commit && (IsolationUsesXactSnapshot() || holds_job_lock(job.id))) {
        ereport(ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
                errmsg("this transaction would never see backfill job \"%s\" finish", job.name),
                errhint("Commit first."));
    }
}

void raise_any_failure(const char* job, std::span<const pg::Row> streams) {
    for (const pg::Row& stream : streams) {
        if (const char* code = stream.string("error_code")) {
            ereport(
                ERROR, errcode(MAKE_SQLSTATE(code[0], code[1], code[2], code[3], code[4])),
                errmsg("backfill job \"%s\" failed on %s: %s", job, stream.string("name"), stream.string("last_error")),
                errhint("Fix the cause, then call braid.backfill_resume()."));
        }
    }
}

// Far cheaper than the progress view, which would take a share of the processor from a short job.
bool is_under_way(const Job& job) {
    static StoreQuery query(R"(
        SELECT bool_and(error IS NULL) AND NOT bool_and(exhausted) AS answer FROM braid.backfill_streams WHERE job = $1)");
    return query({job.id}).front().flag("answer");
}

// Returns whether the job is done.
bool look_at(const char* name, bool reports) {
    static StoreQuery unfinished(R"(
        SELECT source::text AS name, error_code, last_error, waiting_on = 'worker slot' AS lacks_worker,
               concat(source, ': ', state, ' (' || waiting_on || ')', ', ', rows_done, ' of about ', rows_estimated,
                      ' rows', ', ' || eta || ' to go') AS summary
        FROM braid.backfill_progress WHERE job = $1 AND state <> 'done')");
    const Job job = Job::find(name);
    if (!reports && is_under_way(job)) {
        return false;
    }
    pgstat_clear_backend_activity_snapshot();
    const std::span<pg::Row> streams = unfinished({name});
    raise_any_failure(name, streams);
    if (reports) {
        for (const pg::Row& stream : streams) {
            ereport(NOTICE, errmsg("%s", stream.string("summary")));
        }
        // Without the launcher, nobody else would try again.
        if (std::ranges::any_of(streams, [](const pg::Row& stream) { return stream.flag("lacks_worker"); })) {
            try_start_worker({MyDatabaseId, job.owner, job.id, 0});
        }
    }
    return streams.empty();
}

}  // namespace

// Where it may, it commits before each sleep, so that hours of waiting hold back no VACUUM.
BRAID_SQL_FUNCTION(braid_backfill_wait) {
    const bool can_commit = fcinfo->context != nullptr && IsA(fcinfo->context, CallContext) &&
                            !castNode(CallContext, fcinfo->context)->atomic;
    const char* name = job_argument(fcinfo);
    require_visible_progress(Job::find(name), can_commit);

    SPI_connect_ext(can_commit ? SPI_OPT_NONATOMIC : 0);
    MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "braid backfill wait", ALLOCSET_DEFAULT_SIZES);
    const TimestampTz began = GetCurrentTimestamp();
    for (int64 next_report = kLongestPoll;;) {
        const int64 elapsed = GetCurrentTimestamp() - began;
        const bool reports = elapsed >= next_report;
        next_report = reports ? elapsed + kReportInterval : next_report;
        if (pg::in_context(memory, [&] { return look_at(name, reports); })) {
            break;
        }
        MemoryContextReset(memory);
        if (can_commit) {
            SPI_commit();
        }
        sleep_for(std::clamp(elapsed / kPollsPerElapsedTime, kShortestPoll, kLongestPoll));
    }
    SPI_finish();
    PG_RETURN_VOID();
}

}  // namespace braid::backfill
