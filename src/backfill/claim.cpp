#include "braid/backfill/claim.hpp"

#include "braid/backfill/open_stream.hpp"
#include "braid/backfill/stream_settings.hpp"
#include "braid/backfill/table_marks.hpp"

namespace braid::backfill {
namespace {

// Also how soon a waiting worker notices a change to its job.
constexpr int64 kLongestWait = 250'000;

// A selective filter must not make one claim scan the whole table, which it does under the job's lock.
constexpr int64 kMostRowsFilteredOut = 100'000;
// Under max_wal_rate.
constexpr int64 kBatchesPerSecond = 10;

pg::Value row_of(const Job& job) {
    const pg::Row row = read_row({job.id}).value_or(pg::Row{});
    return {row.columns->tdtypeid, heap_copy_tuple_as_datum(row.tuple, row.columns)};
}

bool is_held_back(const Job& job) {
    const char* reason = nullptr;
    if (job.has_health_limits) {
        static StoreQuery check("SELECT braid.backfill_health($1) AS reason");
        reason = check({row_of(job)}).front().string("reason");
    }
    if (reason != nullptr ? job.held_by == nullptr || strcmp(reason, job.held_by) != 0 : job.held_by != nullptr) {
        update_row({job.id}, {{"held_by", reason}});
    }
    return reason != nullptr;
}

// The probe stays where it is until every standby has passed it.
void renew_probe(const Job& job) {
    static StoreQuery next(R"(
        SELECT pg_current_wal_flush_lsn() AS lsn
        WHERE NOT EXISTS (SELECT FROM pg_stat_replication WHERE replay_lsn < ($1).probe_lsn))");
    for (const pg::Row& row : next({row_of(job)})) {
        update_row({job.id}, {{"probe_lsn", {PG_LSNOID, row.datum("lsn").value_or(0)}},
                              {"probe_at", pg::Value::time(GetCurrentTimestamp())}});
    }
}

// One whose worker crashed, failed, gave way to a lock or left a part of it.
std::optional<int> abandoned_slot(Stream* stream) {
    std::ranges::sort(stream->slots, {}, &Slot::first_row);
    for (const Slot& slot : stream->slots) {
        const std::optional<pg::Row> row =
            slot.is_pending ? try_lock_row({stream->job, stream->number, slot.number}) : std::nullopt;
        if (row && row->flag("pending")) {
            return slot.number;
        }
    }
    return std::nullopt;
}

int fill_free_slot(const Stream& stream, KeyValue up_to, int rows) {
    static StoreQuery add_slot(R"(
        INSERT INTO braid.backfill_batches (job, stream, slot, pending, up_to_key, first_row, rows_claimed)
        VALUES ($1, $2, $3, false, '{}', 0, 0))");
    const auto free = std::ranges::find(stream.slots, false, &Slot::is_pending);
    const int slot = free != stream.slots.end() ? free->number : static_cast<int>(stream.slots.size());
    if (free == stream.slots.end()) {
        add_slot({stream.job, stream.number, slot});
    }
    update_row({stream.job, stream.number, slot}, {{"pending", true},
                                                   {"after_key", stream.claimed_key},
                                                   {"up_to_key", up_to},
                                                   {"first_row", stream.progress.rows_claimed},
                                                   {"rows_claimed", rows}});
    return slot;
}

// The pace is measured from a mark that is at most two seconds old.
void save_claim(const Stream& stream, KeyValue up_to, bool is_last, int rows, TimestampTz now) {
    const pg::Row& row = stream.row;
    const int64 age = row.datum("marked_at") ? now - row.bigint("marked_at") : 0;
    const bool keeps_mark = age > 0 && age < 2 * USECS_PER_SEC;
    const double rate = age > USECS_PER_SEC / 2
                            ? static_cast<double>(stream.progress.rows_claimed - row.bigint("marked_rows")) *
                                  USECS_PER_SEC / static_cast<double>(age)
                            : row.real("measured_rate");
    update_row(stream.key(), {{"claimed_key", up_to},
                              {"exhausted", is_last},
                              {"rows_claimed", stream.progress.rows_claimed + rows},
                              {"tokens", stream.bucket.tokens_after(rows, now)},
                              {"claimed_at", pg::Value::time(now)},
                              {"blocked_at", pg::Value::null()},
                              {"marked_at", pg::Value::time(keeps_mark ? now - age : now)},
                              {"marked_rows", keeps_mark ? row.bigint("marked_rows") : stream.progress.rows_claimed},
                              {"measured_rate", rate}});
}

void charge_job(const Job& job, int rows, TimestampTz now) {
    if (job.bucket.rate != policy::TokenBucket::kUnlimited) {
        update_row({job.id}, {{"tokens", job.bucket.tokens_after(rows, now)}, {"claimed_at", pg::Value::time(now)}});
    }
    if (job.has_health_limits) {
        renew_probe(job);
    }
}

void cut_batch(const Job& job, Stream* stream, int64 until_row, TimestampTz now, Claim* claim) {
    claim->stream = stream;
    const int64 most_rows = std::min({int64{stream->batch_rows}, until_row - stream->progress.rows_claimed,
                                      stream->bucket.largest_batch(), job.bucket.largest_batch()});
    const Walk walk = as_stream(job, *stream, [&] {
        const Source& source = open_stream(*stream, Opening::ToClaim)->source;
        if (!stream->has_begun()) {
            begin_stream(stream, source);
        }
        const WalkLimit limit{.rows = most_rows, .visits = most_rows + kMostRowsFilteredOut};
        return stream->progress.is_exhausted ? Walk{} : pg::with_latest_snapshot([&] {
            return source.count({stream->claimed_key, stream->last_key}, limit);
        });
    });
    if (stream->progress.is_exhausted) {
        claim->action = Claim::Action::Wait;
        return;
    }
    const KeyValue up_to = walk.has_rest ? walk.limit_key : stream->last_key;
    const int rows = static_cast<int>(std::clamp<int64>(walk.rows, 1, INT_MAX));
    claim->slot = fill_free_slot(*stream, up_to, rows);
    save_claim(*stream, up_to, !walk.has_rest, rows, now);
    charge_job(job, rows, now);
    claim->action = Claim::Action::Run;
}

void describe_limits(const Job& job, Claim* claim) {
    const Stream& stream = *claim->stream;
    claim->most_bytes =
        std::min(stream.batch_bytes, job.max_wal_rate > 0 ? job.max_wal_rate / kBatchesPerSecond + 1 : INT64_MAX);
    claim->is_throttled = job.max_wal_rate > 0 || job.bucket.rate != policy::TokenBucket::kUnlimited ||
                          stream.bucket.rate != policy::TokenBucket::kUnlimited;
}

}  // namespace

Turn advance_turn(const Job& job, std::span<Stream> streams) {
    const std::span<policy::StreamProgress> progress = pg::make_array<policy::StreamProgress>(streams.size());
    std::ranges::transform(streams, progress.begin(), &Stream::progress);
    const std::optional<policy::Step> step = policy::current_step(job.steps, progress);
    const std::optional<int> turn = step ? std::optional(step->stream) : std::nullopt;
    if (turn != job.turn) {
        update_row({job.id}, {{"turn", turn}});
    }
    return step ? Turn{streams.subspan(step->stream, 1), step->until_row} : Turn{streams, policy::kAllRows};
}

void charge_for_wal(Job* job, int64 bytes) {
    if (job->max_wal_rate > 0 && bytes > 0) {
        // The time that the batch itself took counts, up to a point.
        const TimestampTz since = std::max(job->wal_due_at, GetCurrentTimestamp() - kLongestWait);
        job->wal_due_at = since + bytes * USECS_PER_SEC / job->max_wal_rate;
        update_row({job->id}, {{"wal_due_at", pg::Value::time(job->wal_due_at)}});
    }
}

// A worker leaves when all that remains is stopped, or being run by others. The last of those carries on alone, and
// calls for company again.
void claim_batch(const Job& job, Claim* claim) {
    Assert(holds_job_lock(job.id) && job.may_run());
    const Turn turn = advance_turn(job, Stream::load_all(job.id));
    const std::span<Stream> streams = turn.streams;
    const auto has_pending = [](const Stream& stream) {
        return !stream.is_stopped && stream.progress.rows_pending > 0;
    };
    const auto has_more = [&](const Stream& stream) {
        return !stream.is_stopped && !stream.progress.is_exhausted && stream.progress.rows_claimed < turn.until_row;
    };
    if (std::ranges::none_of(streams, has_pending) && std::ranges::none_of(streams, has_more)) {
        return;
    }
    if (is_held_back(job)) {
        *claim = {.action = Claim::Action::Wait, .wait_us = kLongestWait};
        return;
    }

    const TimestampTz now = GetCurrentTimestamp();
    if (job.max_wal_rate > 0 && job.wal_due_at > now) {
        *claim = {.action = Claim::Action::Wait, .wait_us = std::min(job.wal_due_at - now, kLongestWait)};
        return;
    }

    // Streams take turns, so one that keeps meeting a lock does not hold up the others.
    std::ranges::sort(streams, {}, &Stream::tried_at);
    for (Stream& stream : streams) {
        if (const std::optional<int> slot = has_pending(stream) ? abandoned_slot(&stream) : std::nullopt) {
            *claim = {.action = Claim::Action::Run, .stream = &stream, .slot = *slot};
            describe_limits(job, claim);
            return;
        }
        if (!has_more(stream)) {
            continue;
        }
        const int64 wait_us = std::max(job.bucket.time_to_wait(now), stream.bucket.time_to_wait(now));
        if (wait_us == 0) {
            *claim = {};
            cut_batch(job, &stream, turn.until_row, now, claim);
            describe_limits(job, claim);
            return;
        }
        claim->wait_us = std::min(wait_us, claim->action == Claim::Action::Wait ? claim->wait_us : kLongestWait);
        claim->action = Claim::Action::Wait;
    }
}

}  // namespace braid::backfill
