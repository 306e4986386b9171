#include "braid/backfill/store.hpp"

#include "braid/pg/catalog.hpp"

namespace braid::backfill {
namespace {

// SQL's advisory locks have 1 or 2 in the last field, so no user can take this one.
LOCKTAG lock_tag_of(int job) {
    constexpr uint16 kBraidLock = 0xb4a1;
    LOCKTAG tag;
    SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, 0, job, kBraidLock);
    return tag;
}

policy::TokenBucket bucket_in(const pg::Row& row) {
    return {row.bigint("rows_per_second"), row.real("tokens"), row.bigint("claimed_at")};
}

[[noreturn]] void report_missing(const char* name) {
    ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("backfill job \"%s\" does not exist", name));
    pg_unreachable();
}

}  // namespace

bool store_exists() {
    const Oid extension = get_extension_oid("pg_braid", true);
    const Oid schema = get_namespace_oid("braid", true);
    bool is_guarded = false;
    pg::with_cached_row<Form_pg_namespace>(
        NAMESPACEOID, schema, [&](HeapTuple /*row*/, auto form) { is_guarded = superuser_arg(form->nspowner); });
    return is_guarded && OidIsValid(extension) &&
           getExtensionOfObject(RelationRelationId, get_relname_relid("backfill_jobs", schema)) == extension;
}

std::span<pg::Row> StoreQuery::operator()(std::initializer_list<pg::Value> values) {
    if (!store_exists()) {
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("backfills need the extension pg_braid in a schema \"braid\" that a superuser owns"));
    }
    const std::initializer_list<pg::Setting> settings{{"search_path", "pg_catalog, pg_temp"},
                                                      {"session_replication_role", "origin"}};
    return pg::as_role(BOOTSTRAP_SUPERUSERID, settings, [&] {
        MemoryContext caller = CurrentMemoryContext;
        SPI_connect();
        if (plan_ == nullptr) {
            const std::span<Oid> types = pg::make_array<Oid>(values.size());
            std::ranges::transform(values, types.begin(), &pg::Value::type);
            SPIPlanPtr plan =
                SPI_prepare_cursor(sql_, static_cast<int>(types.size()), types.data(), CURSOR_OPT_GENERIC_PLAN);
            SPI_keepplan(plan);
            plan_ = plan;
        }
        SPI_execute_plan_with_paramlist(plan_, pg::make_parameters(values), false, 0);
        return pg::finish_with_rows(caller);
    });
}

void lock_job(int job) {
    const LOCKTAG tag = lock_tag_of(job);
    LockAcquire(&tag, ExclusiveLock, false, false);
    AcceptInvalidationMessages();  // the holder may have created the extension
}

bool holds_job_lock(int job) {
    const LOCKTAG tag = lock_tag_of(job);
    const LockAcquireResult result = LockAcquire(&tag, ExclusiveLock, false, true);
    if (result != LOCKACQUIRE_NOT_AVAIL) {
        LockRelease(&tag, ExclusiveLock, false);
    }
    return result != LOCKACQUIRE_NOT_AVAIL && result != LOCKACQUIRE_OK;
}

std::optional<Job> Job::load(int id) {
    static StoreQuery query(R"(
        SELECT *, num_nonnulls(max_replica_lag, max_slot_wal, max_archive_backlog) > 0 AS has_health_limits
        FROM braid.backfill_jobs WHERE id = $1)");
    const std::span<pg::Row> rows = query({id});
    if (rows.empty()) {
        return std::nullopt;
    }
    const pg::Row& row = rows.front();
    const std::span<Datum> step_streams = row.array("step_streams");
    const std::span<Datum> step_rows = row.array("step_rows");
    const std::span<policy::Step> steps = pg::make_array<policy::Step>(step_streams.size());
    for (size_t i = 0; i < steps.size(); ++i) {
        steps[i] = {DatumGetInt32(step_streams[i]), DatumGetInt64(step_rows[i])};
    }
    return Job{.id = id,
               .name = row.string("name"),
               .owner = row.oid("owner"),
               .is_started = row.flag("started"),
               .is_paused = row.flag("paused"),
               .workers = row.integer("workers"),
               .bucket = bucket_in(row),
               .steps = steps,
               .turn = row.datum("turn") ? std::optional(row.integer("turn")) : std::nullopt,
               .has_health_limits = row.flag("has_health_limits"),
               .held_by = row.string("held_by")};
}

Job Job::find(const char* name) {
    static StoreQuery query("SELECT id FROM braid.backfill_jobs WHERE name = $1");
    const std::span<pg::Row> rows = query({name});
    const std::optional<Job> job = rows.empty() ? std::nullopt : load(rows.front().integer("id"));
    if (!job) {
        report_missing(name);
    }
    // Not the owner's members: they need not have its attributes, such as SUPERUSER.
    if (job->owner != GetUserId() && !superuser()) {
        ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE), errmsg("must be owner of backfill job \"%s\"", name));
    }
    return *job;
}

Job Job::find_and_lock(const char* name) {
    const int id = find(name).id;
    lock_job(id);
    const std::optional<Job> job = load(id);
    if (!job) {
        report_missing(name);
    }
    return *job;
}

std::span<Stream> Stream::load_all(int job) {
    static StoreQuery query(R"(
        SELECT s.*, b.* FROM braid.backfill_streams s, LATERAL (
            SELECT sum(rows_claimed) FILTER (WHERE pending) AS rows_pending,
                   coalesce(min(slot) FILTER (WHERE NOT pending), max(slot) + 1) AS free_slot
            FROM braid.backfill_batches WHERE job = s.job AND stream = s.number) b
        WHERE s.job = $1 ORDER BY s.number)");
    const std::span<pg::Row> rows = query({job});
    const std::span<Stream> streams = pg::make_array<Stream>(rows.size());
    std::ranges::transform(rows, streams.begin(), [&](const pg::Row& row) {
        return Stream{.job = job,
                      .number = row.integer("number"),
                      .source = row.oid("source"),
                      .source_name = row.string("source_name"),
                      .target = row.oid("target"),
                      .statement = row.string("statement"),
                      .search_path = row.string("search_path"),
                      .key_columns = row.strings("key_columns"),
                      .key_order = row.string("key_order"),
                      .batch_rows = row.integer("batch_rows"),
                      .is_stopped = row.flag("paused") || row.datum("error").has_value() ||
                                    row.bigint("rows_per_second") == policy::TokenBucket::kPaused,
                      .bucket = bucket_in(row),
                      .last_key = row.strings("last_key"),
                      .claimed_key = row.strings("claimed_key"),
                      .progress = {row.bigint("rows_claimed"), row.bigint("rows_pending"), row.flag("exhausted")},
                      .free_slot = row.integer("free_slot"),
                      .tried_at = std::max(row.bigint("claimed_at"), row.bigint("blocked_at"))};
    });
    return streams;
}

}  // namespace braid::backfill
