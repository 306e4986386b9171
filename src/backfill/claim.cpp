#include "braid/backfill/claim.hpp"

#include "braid/backfill/source.hpp"

namespace braid::backfill {
namespace {

// Also how soon a waiting worker notices a change to its job.
constexpr int64 kLongestWait = 250'000;

bool is_held_back(const Job& job) {
    static StoreQuery check("SELECT braid.backfill_health(j) AS reason FROM braid.backfill_jobs j WHERE id = $1");
    static StoreQuery save("UPDATE braid.backfill_jobs SET held_by = $2 WHERE id = $1 AND held_by IS DISTINCT FROM $2");
    const char* reason = job.has_health_limits ? check({job.id}).front().string("reason") : nullptr;
    if (reason != nullptr || job.held_by != nullptr) {
        save({job.id, reason});
    }
    return reason != nullptr;
}

// One whose worker crashed, failed or gave way to a lock.
std::optional<int> abandoned_slot(const Stream& stream) {
    static StoreQuery query(R"(
        SELECT slot FROM braid.backfill_batches WHERE job = $1 AND stream = $2 AND pending
        ORDER BY first_row LIMIT 1 FOR UPDATE SKIP LOCKED)");
    const std::span<pg::Row> rows = query({stream.job, stream.number});
    return rows.empty() ? std::nullopt : std::optional(rows.front().integer("slot"));
}

void save_claim(const Job& job, const Stream& stream, KeyValue up_to, int rows, TimestampTz now) {
    Assert(rows > 0 && rows <= stream.batch_rows && !stream.progress.is_exhausted);
    static StoreQuery save_batch(R"(
        INSERT INTO braid.backfill_batches (job, stream, slot, pending, after_key, up_to_key, first_row, rows_claimed)
        VALUES ($1, $2, $3, true, $4, $5, $6, $7)
        ON CONFLICT (job, stream, slot) DO UPDATE
        SET pending = true, after_key = $4, up_to_key = $5, first_row = $6, rows_claimed = $7)");
    static StoreQuery save_stream(R"(
        UPDATE braid.backfill_streams
        SET claimed_key = coalesce($3, last_key), exhausted = $3 IS NULL, rows_claimed = rows_claimed + $4,
            tokens = $5, claimed_at = $6, blocked_at = NULL,
            marked_at = CASE WHEN marked_at > $6 - interval '2s' THEN marked_at ELSE $6 END,
            marked_rows = CASE WHEN marked_at > $6 - interval '2s' THEN marked_rows ELSE rows_claimed END,
            measured_rate = CASE WHEN marked_at < $6 - interval '0.5s'
                                 THEN (rows_claimed - marked_rows) / date_part('epoch', $6 - marked_at)
                                 ELSE measured_rate END
        WHERE job = $1 AND number = $2)");
    static StoreQuery save_tokens("UPDATE braid.backfill_jobs SET tokens = $2, claimed_at = $3 WHERE id = $1");
    static StoreQuery renew_probe(R"(
        UPDATE braid.backfill_jobs SET probe_lsn = pg_current_wal_flush_lsn(), probe_at = clock_timestamp()
        WHERE id = $1 AND NOT EXISTS (SELECT FROM pg_stat_replication WHERE replay_lsn < probe_lsn))");

    save_batch({job.id, stream.number, stream.free_slot, stream.claimed_key, up_to != NIL ? up_to : stream.last_key,
                stream.progress.rows_claimed, rows});
    save_stream({job.id, stream.number, up_to, rows, stream.bucket.tokens_after(rows, now), pg::Value::time(now)});
    if (job.bucket.rate != policy::TokenBucket::kUnlimited) {
        save_tokens({job.id, job.bucket.tokens_after(rows, now), pg::Value::time(now)});
    }
    if (job.has_health_limits) {
        renew_probe({job.id});
    }
}

void cut_batch(const Job& job, Stream* stream, int64 until_row, TimestampTz now, Claim* claim) {
    claim->stream = stream;
    pg::apply_settings({{"search_path", stream->search_path}}, GUC_ACTION_LOCAL);
    const Source source = Source::reopen(*stream);
    if (!stream->has_begun()) {
        begin_stream(stream, source);
    }
    if (stream->progress.is_exhausted) {
        claim->action = Claim::Action::Wait;
        return;
    }
    const int64 rows = std::min({int64{stream->batch_rows}, until_row - stream->progress.rows_claimed,
                                 stream->bucket.largest_batch(), job.bucket.largest_batch()});
    save_claim(job, *stream, source.key_of_row({stream->claimed_key, stream->last_key}, rows), static_cast<int>(rows),
               now);
    claim->action = Claim::Action::Run;
    claim->slot = stream->free_slot;
}

}  // namespace

Turn advance_turn(const Job& job, std::span<Stream> streams) {
    static StoreQuery save("UPDATE braid.backfill_jobs SET turn = $2 WHERE id = $1");
    const std::span<policy::StreamProgress> progress = pg::make_array<policy::StreamProgress>(streams.size());
    std::ranges::transform(streams, progress.begin(), &Stream::progress);
    const std::optional<policy::Step> step = policy::current_step(job.steps, progress);
    const std::optional<int> turn = step ? std::optional(step->stream) : std::nullopt;
    if (turn != job.turn) {
        save({job.id, turn});
    }
    return step ? Turn{streams.subspan(step->stream, 1), step->until_row} : Turn{streams, policy::kAllRows};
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

    // Streams take turns, so one that keeps meeting a lock does not hold up the others.
    std::ranges::sort(streams, {}, &Stream::tried_at);
    const TimestampTz now = GetCurrentTimestamp();
    for (Stream& stream : streams) {
        if (const std::optional<int> slot = has_pending(stream) ? abandoned_slot(stream) : std::nullopt) {
            *claim = {.action = Claim::Action::Run, .stream = &stream, .slot = *slot};
            return;
        }
        if (!has_more(stream)) {
            continue;
        }
        const int64 wait_us = std::max(job.bucket.time_to_wait(now), stream.bucket.time_to_wait(now));
        if (wait_us == 0) {
            *claim = {};
            cut_batch(job, &stream, turn.until_row, now, claim);
            return;
        }
        claim->wait_us = std::min(wait_us, claim->action == Claim::Action::Wait ? claim->wait_us : kLongestWait);
        claim->action = Claim::Action::Wait;
    }
}

}  // namespace braid::backfill
