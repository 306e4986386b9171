// braid.backfill_set(), _pause(), _resume(), _skip() and _drop(), and the two ends of a dump.

#include "braid/backfill/arguments.hpp"
#include "braid/backfill/mirror.hpp"
#include "braid/backfill/owner.hpp"
#include "braid/backfill/pool.hpp"
#include "braid/backfill/table_marks.hpp"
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

std::span<Stream> streams_meant(const Job& job, std::optional<int> number) {
    const std::span<Stream> streams = Stream::load_all(job.id);
    return number ? streams.subspan(*number, 1) : streams;
}

void ensure_worker_after_change(const Job& job) { ensure_worker(Job::load(job.id).value_or(job)); }

void clear_failure(const Stream& stream) {
    update_row(stream.key(), {{"error", pg::Value::null()},
                              {"error_code", pg::Value::null()},
                              {"error_hint", pg::Value::null()},
                              {"failed_key", pg::Value::null()},
                              {"marked_at", pg::Value::null()}});
}

// The worker that comes to the key again passes it.
void skip_failure(const Stream& stream) {
    const pg::Row& row = stream.row;
    const char* hint = row.string("error_hint");
    if (const char* key = row.string("failed_key")) {
        update_row(stream.key(), {{"skipped_keys", lappend(stream.skipped_keys, pstrdup(key))}});
    } else if (hint != nullptr && strcmp(hint, kChangedTableHint) == 0) {
        update_row(stream.key(),
                   {{"accepted_changes", lappend(row.strings("accepted_changes"), pstrdup(row.string("error")))},
                    {"table_marks", pg::Value::null()}});
    } else {
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("the failure of the stream from %s is not that of a row", stream.source_name),
                errdetail("%s", row.string("error")), errhint("Fix the cause, then call braid.backfill_resume()."));
    }
    clear_failure(stream);
}

}  // namespace

BRAID_SQL_FUNCTION(braid_backfill_set) {
    enum Argument {
        kJob,
        kSource,
        kRate,
        kBatchRows,
        kWorkers,
        kReplicaLag,
        kSlotWal,
        kArchiveBacklog,
        kWalRate,
        kOwner,
        kBatchBytes
    };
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
    const std::optional<int64> wal_rate = bytes_argument(fcinfo, kWalRate, "max_wal_rate", true);
    const std::optional<int64> batch_bytes = bytes_argument(fcinfo, kBatchBytes, "batch_bytes", false);
    const Job job = Job::find_and_lock(job_argument(fcinfo));
    const std::optional<int> number = stream_argument(fcinfo, job);
    for (const int argument : {kWorkers, kReplicaLag, kSlotWal, kArchiveBacklog, kWalRate, kOwner}) {
        if (number && argument < PG_NARGS() && !PG_ARGISNULL(argument)) {
            ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                    errmsg("only rows_per_second, batch_rows and batch_bytes can be set for one stream"));
        }
    }
    for (const Stream& stream : streams_meant(job, number)) {
        update_row(stream.key(), {{"batch_rows", batch_rows.is_null ? pg::Value(stream.batch_rows) : batch_rows},
                                  {"batch_bytes", batch_bytes.value_or(stream.batch_bytes)},
                                  {"rows_per_second", number && !rate.is_null ? rate : pg::Value(stream.bucket.rate)}});
    }
    if (!number) {
        set_job({job.id, rate, workers, pg::Value::argument(fcinfo, kReplicaLag, INTERVALOID),
                 pg::Value::argument(fcinfo, kSlotWal, TEXTOID),
                 pg::Value::argument(fcinfo, kArchiveBacklog, INT4OID)});
    }
    if (wal_rate) {
        update_row({job.id},
                   {{"max_wal_rate", *wal_rate > 0 ? wal_rate : std::nullopt}, {"wal_due_at", pg::Value::null()}});
    }
    if (const pg::Value owner = pg::Value::argument(fcinfo, kOwner, REGROLEOID); !owner.is_null) {
        change_owner(job, DatumGetObjectId(owner.datum));
    }
    ensure_worker_after_change(job);
    PG_RETURN_VOID();
}

BRAID_SQL_FUNCTION(braid_backfill_pause) {
    const Job job = Job::find_and_lock(job_argument(fcinfo));
    update_row({job.id, stream_argument(fcinfo, job).value_or(-1)}, {{"paused", true}});
    PG_RETURN_VOID();
}

BRAID_SQL_FUNCTION(braid_backfill_resume) {
    const Job job = Job::find_and_lock(job_argument(fcinfo));
    const std::optional<int> number = stream_argument(fcinfo, job);
    if (!number) {
        update_row({job.id}, {{"paused", false}});
    }
    for (const Stream& stream : streams_meant(job, number)) {
        update_row(stream.key(), {{"paused", false}});
        clear_failure(stream);
    }
    ensure_worker_after_change(job);
    PG_RETURN_VOID();
}

BRAID_SQL_FUNCTION(braid_backfill_skip) {
    const Job job = Job::find_and_lock(job_argument(fcinfo));
    const std::span<Stream> streams = streams_meant(job, stream_argument(fcinfo, job));
    if (std::ranges::none_of(streams, &Stream::has_failed)) {
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("backfill job \"%s\" has no failure to skip", job.name));
    }
    for (const Stream& stream : streams) {
        if (stream.has_failed) {
            skip_failure(stream);
        }
    }
    ensure_worker_after_change(job);
    PG_RETURN_VOID();
}

// It waits for the batches that are running, whose rows it must delete. So nothing is written after it commits.
BRAID_SQL_FUNCTION(braid_backfill_drop) {
    static StoreQuery drop("DELETE FROM braid.backfill_jobs WHERE id = $1");
    const Job job = Job::find_and_lock(job_argument(fcinfo));
    const bool has_mirror = std::ranges::any_of(Stream::load_all(job.id), &Stream::is_mirror);
    drop({job.id});
    if (has_mirror) {
        drop_mirror_triggers(job);
    }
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
