#include "braid/backfill/job.hpp"

namespace braid::backfill {
namespace {

policy::TokenBucket bucket_in(const pg::Row& row) {
    return {row.bigint("rows_per_second"), row.real("tokens"), row.bigint("claimed_at")};
}

[[noreturn]] void report_missing(const char* name) {
    ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("backfill job \"%s\" does not exist", name));
    pg_unreachable();
}

// The job was found among the latest rows, and SQL on an older snapshot would pass it by in silence.
void require_visible(const Job& job) {
    static StoreQuery query("SELECT FROM braid.backfill_jobs WHERE id = $1");
    if (IsolationUsesXactSnapshot() && query({job.id}).empty()) {
        ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
                errmsg("backfill job \"%s\" is newer than this transaction's snapshot", job.name));
    }
}

// Streams and slots are numbered from 0, without gaps.
template <typename T, typename Load>
std::span<T> load_numbered(Load load) {
    List* found = NIL;
    while (const std::optional<T> next = load(list_length(found))) {
        found = lappend(found, pg::make<T>(*next));
    }
    const std::span<T> all = pg::make_array<T>(list_length(found));
    for (size_t i = 0; i < all.size(); ++i) {
        all[i] = *static_cast<T*>(list_nth(found, static_cast<int>(i)));
    }
    return all;
}

}  // namespace

std::optional<Job> Job::load(int id) {
    const std::optional<pg::Row> row = read_row({id});
    if (!row) {
        return std::nullopt;
    }
    const std::span<Datum> step_streams = row->array("step_streams");
    const std::span<Datum> step_rows = row->array("step_rows");
    const std::span<policy::Step> steps = pg::make_array<policy::Step>(step_streams.size());
    for (size_t i = 0; i < steps.size(); ++i) {
        steps[i] = {DatumGetInt32(step_streams[i]), DatumGetInt64(step_rows[i])};
    }
    return Job{.id = id,
               .name = row->string("name"),
               .owner = row->oid("owner"),
               .is_started = row->flag("started"),
               .is_paused = row->flag("paused"),
               .workers = row->integer("workers"),
               .bucket = bucket_in(*row),
               .steps = steps,
               .turn = row->datum("turn") ? std::optional(row->integer("turn")) : std::nullopt,
               .has_health_limits =
                   row->datum("max_replica_lag") || row->datum("max_slot_wal") || row->datum("max_archive_backlog"),
               .held_by = row->string("held_by"),
               .max_wal_rate = row->bigint("max_wal_rate"),
               .wal_due_at = row->bigint("wal_due_at")};
}

Job Job::find(const char* name) {
    const std::optional<int> id = id_of_job(name);
    const std::optional<Job> job = id ? load(*id) : std::nullopt;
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
    for (int locked = 0;;) {
        const Job job = find(name);
        if (job.id == locked) {
            require_visible(job);
            return job;
        }
        lock_job(locked = job.id);
    }
}

Slot Slot::from(const pg::Row& row) {
    return {.number = row.integer("slot"),
            .is_pending = row.flag("pending"),
            .range = {row.strings("after_key"), row.strings("up_to_key")},
            .first_row = row.bigint("first_row"),
            .rows_claimed = row.integer("rows_claimed"),
            .rows_done = row.bigint("rows_done"),
            .rows_stored = row.bigint("rows_stored")};
}

std::optional<Stream> Stream::load(int job, int number) {
    const std::optional<pg::Row> row = read_row({job, number});
    if (!row) {
        return std::nullopt;
    }
    const std::span<Slot> slots = load_numbered<Slot>([&](int slot) {
        const std::optional<pg::Row> found = read_row({job, number, slot});
        return found ? std::optional(Slot::from(*found)) : std::nullopt;
    });
    int64 rows_pending = 0;
    for (const Slot& slot : slots) {
        rows_pending += slot.is_pending ? slot.rows_claimed : 0;
    }
    const bool has_failed = row->datum("error").has_value();
    return Stream{.job = job,
                  .number = number,
                  .source = row->oid("source"),
                  .source_name = row->string("source_name"),
                  .target = row->oid("target"),
                  .statement = row->string("statement"),
                  .filter = row->string("filter"),
                  .is_descending = row->flag("descending"),
                  .is_mirror = row->flag("mirror"),
                  .is_swapped = row->flag("swapped"),
                  .search_path = row->string("search_path"),
                  .settings = row->strings("settings"),
                  .key_columns = row->strings("key_columns"),
                  .key_order = row->string("key_order"),
                  .batch_rows = row->integer("batch_rows"),
                  .batch_bytes = row->datum("batch_bytes") ? row->bigint("batch_bytes") : INT64_MAX,
                  .skipped_keys = row->strings("skipped_keys"),
                  .has_failed = has_failed,
                  .is_stopped = row->flag("paused") || has_failed ||
                                row->bigint("rows_per_second") == policy::TokenBucket::kPaused,
                  .bucket = bucket_in(*row),
                  .last_key = row->strings("last_key"),
                  .claimed_key = row->strings("claimed_key"),
                  .progress = {row->bigint("rows_claimed"), rows_pending, row->flag("exhausted")},
                  .slots = slots,
                  .tried_at = std::max(row->bigint("claimed_at"), row->bigint("blocked_at")),
                  .row = *row};
}

std::span<Stream> Stream::load_all(int job) {
    return load_numbered<Stream>([&](int number) { return load(job, number); });
}

KeyValue Stream::position() const {
    const Slot* oldest = nullptr;
    for (const Slot& slot : slots) {
        oldest = slot.is_pending && (oldest == nullptr || slot.first_row < oldest->first_row) ? &slot : oldest;
    }
    return oldest != nullptr ? oldest->range.after : claimed_key;
}

}  // namespace braid::backfill
