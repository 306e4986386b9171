// braid.backfill_create(), _add() and _start().

#include "braid/backfill/arguments.hpp"
#include "braid/backfill/batch.hpp"
#include "braid/backfill/claim.hpp"
#include "braid/backfill/launcher.hpp"
#include "braid/backfill/order.hpp"
#include "braid/pg/catalog.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/result_rows.hpp"

namespace braid::backfill {
namespace {

constexpr size_t kLongestName = 255;

const char* search_path_to_save() {
    List* schemas = NIL;
    SplitIdentifierString(pstrdup(namespace_search_path), ',', &schemas);
    StringInfo path = makeStringInfo();
    for (const char* schema : pg::each<const char*>(schemas)) {
        if (schema[0] != '\0' && strcmp(schema, "pg_temp") != 0) {
            appendStringInfo(path, "%s, ", quote_identifier(schema));
        }
    }
    return psprintf("%spg_temp", path->data);
}

void require_not_started(const Job& job) {
    // Fails if the transaction's snapshot is from before the start.
    static StoreQuery confirm("SELECT FROM braid.backfill_jobs WHERE id = $1 AND NOT started FOR SHARE");
    confirm({job.id});
    if (job.is_started) {
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("backfill job \"%s\" has already been started", job.name),
                errhint("Use braid.backfill_set() or braid.backfill_resume(), or create another job."));
    }
}

void require_login(const Job& job) {
    static StoreQuery query("SELECT braid.backfill_can_connect($1) AS can");
    if (!query({job.owner}).front().flag("can")) {
        ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
                errmsg("the owner of backfill job \"%s\" cannot connect to this database", job.name),
                errdetail("The job's workers log in as its owner, which needs LOGIN and CONNECT."));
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

void save_start(const Job& job, const pg::Value& workers) {
    static StoreQuery start(R"(
        UPDATE braid.backfill_jobs SET started = true, workers = coalesce($2, workers), step_streams = $3, step_rows = $4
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
    PG_RETURN_VOID();
}

// Whatever touches the user's tables runs as the job's owner, even if a superuser calls.
BRAID_SQL_FUNCTION(braid_backfill_add) {
    enum Argument { kJob, kSource, kTarget, kStatement, kBatchRows, kRate, kKey };
    static StoreQuery add(R"(
        INSERT INTO braid.backfill_streams (job, number, source, source_name, target, statement, search_path,
                                            key_columns, key_order, batch_rows, rows_per_second, rows_estimated)
        VALUES ($1, $2, $3, $4, nullif($5, 0), $6, $7, $8, $9, $10, $11, $12))");
    const Oid table = DatumGetObjectId(required_argument(fcinfo, kSource, "source"));
    const char* statement = optional_text(fcinfo, kStatement);
    if (PG_ARGISNULL(kTarget) == (statement == nullptr)) {
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("a stream needs either a target or a statement, and not both"));
    }
    required_argument(fcinfo, kBatchRows, "batch_rows");
    required_argument(fcinfo, kRate, "rows_per_second");
    const pg::Value batch_rows = count_argument(fcinfo, kBatchRows, "batch_rows", kMostBatchRows);
    const pg::Value rate = rate_argument(fcinfo, kRate);
    const Job job = Job::find_and_lock(job_argument(fcinfo));
    require_not_started(job);
    const std::span<Stream> streams = Stream::load_all(job.id);
    require_room_for(job, streams, table);

    const char* path = search_path_to_save();
    pg::as_role(job.owner, {{"search_path", path}}, [&] {
        const Source source = Source::choose(table, optional_text(fcinfo, kKey));
        const Oid target = check_action(source, statement == nullptr ? PG_GETARG_OID(kTarget) : InvalidOid, statement);
        return add({job.id, static_cast<int>(streams.size()), table, source.name(), target, statement, path,
                    source.key_columns(), source.key_order(), batch_rows, rate, source.estimate_rows()});
    });
    PG_RETURN_VOID();
}

BRAID_SQL_FUNCTION(braid_backfill_start) {
    enum Argument { kJob, kOrder, kWorkers };
    const pg::Value workers = count_argument(fcinfo, kWorkers, "workers", kMostWorkers);
    Job job = Job::find_and_lock(job_argument(fcinfo));
    require_not_started(job);
    require_login(job);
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
        pg::as_role(job.owner, {{"search_path", stream.search_path}}, [&] {
            begin_stream(&stream, Source::reopen(stream));
            return true;
        });
    }
    ensure_worker(job);
    PG_RETURN_VOID();
}

}  // namespace braid::backfill
