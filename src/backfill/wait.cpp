// braid.backfill_wait().

#include "braid/backfill/arguments.hpp"
#include "braid/backfill/pool.hpp"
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

const char* way_on(const Job& job, Oid source) {
    if (!SearchSysCacheExists1(AUTHOID, ObjectIdGetDatum(job.owner))) {
        return "Name another owner in braid.backfill_set().";
    }
    for (const Stream& stream : Stream::load_all(job.id)) {
        if (stream.source == source && stream.row.datum("failed_key")) {
            return "Fix the cause and call braid.backfill_resume(), or pass the row with braid.backfill_skip().";
        }
        if (const char* hint = stream.source == source ? stream.row.string("error_hint") : nullptr) {
            return hint;
        }
    }
    return "Fix the cause, then call braid.backfill_resume().";
}

void raise_any_failure(const Job& job, std::span<const pg::Row> streams) {
    for (const pg::Row& stream : streams) {
        if (const char* code = stream.string("error_code")) {
            const char* hint = way_on(job, stream.oid("source"));
            ereport(ERROR, errcode(MAKE_SQLSTATE(code[0], code[1], code[2], code[3], code[4])),
                    errmsg("backfill job \"%s\" failed on %s: %s", job.name, stream.string("name"),
                           stream.string("last_error")),
                    errhint("%s", hint));
        }
    }
}

// Far cheaper than the progress view, which would take a share of the processor from a short job.
bool is_under_way(const Job& job) {
    const std::span<Stream> streams = Stream::load_all(job.id);
    return std::ranges::none_of(streams, &Stream::has_failed) && !std::ranges::all_of(streams, &Stream::is_done);
}

// Returns whether the job is done.
bool look_at(const char* name, bool reports) {
    static StoreQuery unfinished(R"(
        SELECT source, source::text AS name, error_code, last_error, waiting_on = 'worker slot' AS lacks_worker,
               concat(source, ': ', state, ' (' || waiting_on || ')', ', ', rows_done, ' of about ', rows_estimated,
                      ' rows', ', ' || eta || ' to go') AS summary
        FROM braid.backfill_progress WHERE job = $1 AND state <> 'done')");
    const Job job = Job::find(name);
    if (!reports && is_under_way(job)) {
        return false;
    }
    pgstat_clear_backend_activity_snapshot();
    const std::span<pg::Row> streams = unfinished({name});
    raise_any_failure(job, streams);
    if (reports) {
        for (const pg::Row& stream : streams) {
            ereport(NOTICE, errmsg("%s", stream.string("summary")));
        }
        // Without the launcher, nobody else would try again.
        if (std::ranges::any_of(streams, [](const pg::Row& stream) { return stream.flag("lacks_worker"); })) {
            request_worker({MyDatabaseId, job.owner, job.id, 0});
        }
    }
    return streams.empty();
}

}  // namespace

// Where it may, it commits before each sleep, so that hours of waiting hold back no VACUUM.
BRAID_SQL_FUNCTION(braid_backfill_wait) {
    const bool can_commit = is_free_to_commit(fcinfo);
    const char* name = job_argument(fcinfo);
    require_visible_progress(Job::find(name), can_commit);

    SPI_connect_ext(can_commit ? SPI_OPT_NONATOMIC : 0);
    MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "braid backfill wait", ALLOCSET_DEFAULT_SIZES);
    const TimestampTz began = GetCurrentTimestamp();
    for (int64 next_report = kLongestPoll;;) {
        const int64 elapsed = GetCurrentTimestamp() - began;
        const bool reports = elapsed >= next_report;
        next_report = reports ? elapsed + kReportInterval : next_report;
        if (pg::in_context(memory, [&] { return pg::with_latest_snapshot([&] { return look_at(name, reports); }); })) {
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
