// braid.backfill_set(), _pause(), _resume() and _drop(), and the two ends of a dump.

#include "braid/backfill/arguments.hpp"
#include "braid/backfill/launcher.hpp"
#include "braid/pg/catalog.hpp"
#include "braid/pg/result_rows.hpp"

namespace braid::backfill {
namespace {

constexpr int kSourceArgument = 1;

// Empty for the whole job.
std::optional<int> stream_argument(FunctionCallInfo fcinfo, const Job& job) {
    if (PG_ARGISNULL(kSourceArgument)) {
        return std::nullopt;
    }
    const std::span<Stream> streams = Stream::load_all(job.id);
    const auto stream = std::ranges::find(streams, PG_GETARG_OID(kSourceArgument), &Stream::source);
    if (stream == streams.end()) {
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
                errmsg("backfill job \"%s\" has no stream from %s", job.name,
                       pg::relation_name(PG_GETARG_OID(kSourceArgument))));
    }
    return stream->number;
}

void ensure_worker_after_change(const Job& job) { ensure_worker(Job::load(job.id).value_or(job)); }

}  // namespace

BRAID_SQL_FUNCTION(braid_backfill_set) {
    enum Argument { kJob, kSource, kRate, kBatchRows, kWorkers, kReplicaLag, kSlotWal, kArchiveBacklog };
    static StoreQuery set_streams(R"(
        UPDATE braid.backfill_streams
        SET batch_rows = coalesce($3, batch_rows),
            rows_per_second = coalesce(CASE WHEN number = $2 THEN $4 END, rows_per_second)
        WHERE job = $1 AND number = coalesce($2, number))");
    static StoreQuery set_job(R"(
        UPDATE braid.backfill_jobs
        SET rows_per_second = coalesce($2, rows_per_second), workers = coalesce($3, workers),
            max_replica_lag = CASE WHEN $4 < '0' THEN NULL ELSE coalesce($4, max_replica_lag) END,
            max_slot_wal = CASE WHEN pg_size_bytes($5) < 0 THEN NULL ELSE coalesce(pg_size_bytes($5), max_slot_wal) END,
            max_archive_backlog = CASE WHEN $6 < 0 THEN NULL ELSE coalesce($6, max_archive_backlog) END
        WHERE id = $1)");
    const pg::Value rate = rate_argument(fcinfo, kRate);
    const pg::Value batch_rows = count_argument(fcinfo, kBatchRows, "batch_rows", kMostBatchRows);
    const pg::Value workers = count_argument(fcinfo, kWorkers, "workers", kMostWorkers);
    const Job job = Job::find_and_lock(job_argument(fcinfo));
    const std::optional<int> stream = stream_argument(fcinfo, job);
    for (const int argument : {kWorkers, kReplicaLag, kSlotWal, kArchiveBacklog}) {
        if (stream && !PG_ARGISNULL(argument)) {
            ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                    errmsg("only rows_per_second and batch_rows can be set for one stream"));
        }
    }
    set_streams({job.id, stream, batch_rows, rate});
    if (!stream) {
        set_job({job.id, rate, workers, pg::Value::argument(fcinfo, kReplicaLag, INTERVALOID),
                 pg::Value::argument(fcinfo, kSlotWal, TEXTOID),
                 pg::Value::argument(fcinfo, kArchiveBacklog, INT4OID)});
    }
    ensure_worker_after_change(job);
    PG_RETURN_VOID();
}

BRAID_SQL_FUNCTION(braid_backfill_pause) {
    static StoreQuery pause(R"(
        WITH job AS (UPDATE braid.backfill_jobs SET paused = true WHERE id = $1 AND $2 IS NULL)
        UPDATE braid.backfill_streams SET paused = true WHERE job = $1 AND number = $2)");
    const Job job = Job::find_and_lock(job_argument(fcinfo));
    pause({job.id, stream_argument(fcinfo, job)});
    PG_RETURN_VOID();
}

BRAID_SQL_FUNCTION(braid_backfill_resume) {
    static StoreQuery resume(R"(
        WITH job AS (UPDATE braid.backfill_jobs SET paused = false WHERE id = $1 AND $2 IS NULL)
        UPDATE braid.backfill_streams SET paused = false, error = NULL, error_code = NULL, marked_at = NULL
        WHERE job = $1 AND number = coalesce($2, number))");
    const Job job = Job::find_and_lock(job_argument(fcinfo));
    resume({job.id, stream_argument(fcinfo, job)});
    ensure_worker_after_change(job);
    PG_RETURN_VOID();
}

// It waits for the batches that are running, whose rows it must delete. So nothing is written after it commits.
BRAID_SQL_FUNCTION(braid_backfill_drop) {
    static StoreQuery drop("DELETE FROM braid.backfill_jobs WHERE id = $1");
    drop({Job::find_and_lock(job_argument(fcinfo)).id});
    PG_RETURN_VOID();
}

BRAID_SQL_FUNCTION(braid_backfill_export) {
    static StoreQuery readable(R"(
        SELECT name, braid.backfill_to_json(j) AS job FROM braid.backfill_jobs j
        WHERE owner = $1 OR has_table_privilege($1, 'braid.backfill_streams', 'SELECT') ORDER BY name)");
    pg::ResultRows result(fcinfo);
    for (const pg::Row& row : readable({GetUserId()})) {
        result.add({row.datum("name"), row.datum("job")});
    }
    return 0;
}

BRAID_SQL_FUNCTION(braid_backfill_import) {
    static StoreQuery import("SELECT braid.backfill_from_json($1, $2)");
    import({pg::Value::argument(fcinfo, 0, JSONBOID), GetUserId()});
    PG_RETURN_VOID();
}

}  // namespace braid::backfill
