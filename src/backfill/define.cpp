// braid.backfill_create(), _add(), _mirror() and _start().

#include "braid/backfill/action.hpp"
#include "braid/backfill/arguments.hpp"
#include "braid/backfill/claim.hpp"
#include "braid/backfill/mirror.hpp"
#include "braid/backfill/order.hpp"
#include "braid/backfill/owner.hpp"
#include "braid/backfill/pool.hpp"
#include "braid/backfill/stream_settings.hpp"
#include "braid/backfill/table_marks.hpp"
#include "braid/backfill/target_warnings.hpp"
#include "braid/pg/catalog.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/result_rows.hpp"

namespace braid::backfill {
namespace {

constexpr size_t kLongestName = 255;

void require_not_started(const Job& job) {
    if (job.is_started) {
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("backfill job \"%s\" has already been started", job.name),
                errhint("Use braid.backfill_set() or braid.backfill_resume(), or create another job."));
    }
}

void require_room_for(const Job& job, std::span<const Stream> streams, Oid source) {
    if (std::ranges::count(streams, source, &Stream::source) > 0) {
        ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
                errmsg("backfill job \"%s\" already has a stream from %s", job.name, pg::relation_name(source)));
    }
    if (streams.size() >= policy::kMostStreams) {
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                errmsg("a backfill job can have at most %d streams", policy::kMostStreams));
    }
}

// The arguments that backfill_add() and backfill_mirror() share, by their places.
struct StreamArguments {
    int batch_rows;
    int rate;
    int key;
    int descending;
    int batch_bytes;
};

void add_stream(FunctionCallInfo call, StreamArguments places, Stream stream) {
    static StoreQuery add(R"(
        INSERT INTO braid.backfill_streams (job, number, source, source_name, target, statement, search_path,
                                            key_columns, key_order, batch_rows, rows_per_second, rows_estimated)
        VALUES ($1, $2, $3, $4, nullif($5, 0), $6, $7, $8, $9, $10, $11, $12))");
    required_argument(call, places.batch_rows, "batch_rows");
    required_argument(call, places.rate, "rows_per_second");
    const pg::Value batch_rows = count_argument(call, places.batch_rows, "batch_rows", kMostBatchRows);
    const pg::Value rate = rate_argument(call, places.rate);
    const std::optional<int64> batch_bytes = bytes_argument(call, places.batch_bytes, "batch_bytes", false);
    const pg::Value descending = pg::Value::argument(call, places.descending, BOOLOID);
    const Job job = Job::find_and_lock(job_argument(call));
    require_not_started(job);
    const std::span<Stream> streams = Stream::load_all(job.id);
    require_room_for(job, streams, stream.source);

    stream.job = job.id;
    stream.number = static_cast<int>(streams.size());
    stream.is_descending = !descending.is_null && DatumGetBool(descending.datum);
    stream.search_path = search_path_to_save();
    stream.settings = settings_to_save();
    if (stream.is_mirror) {
        check_new_mirror(job, stream);
    }
    as_stream(job, stream, [&] {
        const Source keyed = Source::choose(stream.source, optional_text(call, places.key));
        stream.key_columns = keyed.key_columns();
        stream.key_order = keyed.key_order();
        const Source source = Source::reopen(stream);
        const Action action(stream, source);
        add({job.id, stream.number, stream.source, source.name(), action.target(), stream.statement, stream.search_path,
             stream.key_columns, stream.key_order, batch_rows, rate, source.estimate_rows()});
        update_row(stream.key(), {{"settings", stream.settings},
                                  {"filter", stream.filter},
                                  {"descending", stream.is_descending},
                                  {"batch_bytes", batch_bytes},
                                  {"mirror", stream.is_mirror},
                                  {"trigger_events", int32{action.trigger_events()}},
                                  {"highest_ids", highest_ids_to_copy(stream)}});
        if (stream.is_mirror) {
            create_mirror_triggers(job, stream);
        }
        return true;
    });
    warn_about_target(stream.key());
}

void save_start(const Job& job, const pg::Value& workers) {
    static StoreQuery start(R"(
        UPDATE braid.backfill_jobs SET started = true, workers = coalesce($2, workers), step_streams = $3,
            step_rows = $4
        WHERE id = $1)");
    ArrayBuildState* streams = initArrayResult(INT4OID, CurrentMemoryContext, false);
    ArrayBuildState* rows = initArrayResult(INT8OID, CurrentMemoryContext, false);
    for (const policy::Step& step : job.steps) {
        accumArrayResult(streams, Int32GetDatum(step.stream), false, INT4OID, CurrentMemoryContext);
        accumArrayResult(rows, Int64GetDatum(step.until_row), false, INT8OID, CurrentMemoryContext);
    }
    start({job.id,
           workers,
           {INT4ARRAYOID, makeArrayResult(streams, CurrentMemoryContext)},
           {INT8ARRAYOID, makeArrayResult(rows, CurrentMemoryContext)}});
}

}  // namespace

BRAID_SQL_FUNCTION(braid_backfill_create) {
    static StoreQuery create(R"(
        INSERT INTO braid.backfill_jobs (name, owner) VALUES ($1, $2) ON CONFLICT (name) DO NOTHING RETURNING id)");
    const char* name = job_argument(fcinfo);
    if (name[0] == '\0' || strlen(name) > kLongestName) {
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("the name of a backfill job must have 1 to %zu bytes", kLongestName));
    }
    if (create({name, GetUserId()}).empty()) {
        ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT), errmsg("backfill job \"%s\" already exists", name));
    }
    check_login(name, GetUserId(), WARNING);
    PG_RETURN_VOID();
}

BRAID_SQL_FUNCTION(braid_backfill_add) {
    enum Argument { kJob, kSource, kTarget, kStatement, kBatchRows, kRate, kKey, kFilter, kDescending, kBatchBytes };
    Stream stream{};
    stream.source = DatumGetObjectId(required_argument(fcinfo, kSource, "source"));
    stream.target = PG_ARGISNULL(kTarget) ? InvalidOid : PG_GETARG_OID(kTarget);
    stream.statement = optional_text(fcinfo, kStatement);
    stream.filter = optional_text(fcinfo, kFilter);
    if (PG_ARGISNULL(kTarget) == (stream.statement == nullptr)) {
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("a stream needs either a target or a statement, and not both"));
    }
    add_stream(fcinfo, {kBatchRows, kRate, kKey, kDescending, kBatchBytes}, stream);
    PG_RETURN_VOID();
}

BRAID_SQL_FUNCTION(braid_backfill_mirror) {
    enum Argument { kJob, kSource, kTarget, kBatchRows, kRate, kKey, kDescending, kBatchBytes };
    Stream stream{};
    stream.source = DatumGetObjectId(required_argument(fcinfo, kSource, "source"));
    stream.target = DatumGetObjectId(required_argument(fcinfo, kTarget, "target"));
    stream.is_mirror = true;
    add_stream(fcinfo, {kBatchRows, kRate, kKey, kDescending, kBatchBytes}, stream);
    PG_RETURN_VOID();
}

BRAID_SQL_FUNCTION(braid_backfill_start) {
    enum Argument { kJob, kOrder, kWorkers };
    const pg::Value workers = count_argument(fcinfo, kWorkers, "workers", kMostWorkers);
    Job job = Job::find_and_lock(job_argument(fcinfo));
    require_not_started(job);
    check_login(job.name, job.owner, ERROR);
    const std::span<Stream> streams = Stream::load_all(job.id);
    if (streams.empty()) {
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("backfill job \"%s\" has no streams", job.name), errhint("Call braid.backfill_add() first."));
    }
    if (const char* order = optional_text(fcinfo, kOrder)) {
        job.steps = resolve_order(order, streams);
    }
    job.is_started = true;
    save_start(job, workers);

    // The streams that start now end at the caller's last row, and not at one that comes while a worker starts up.
    for (Stream& stream : advance_turn(job, streams).streams) {
        as_stream(job, stream, [&] {
            begin_stream(&stream, Source::reopen(stream));
            return true;
        });
    }
    ensure_worker(job);
    PG_RETURN_VOID();
}

}  // namespace braid::backfill
