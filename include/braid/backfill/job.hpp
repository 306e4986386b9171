#pragma once

#include "braid/backfill/stored_row.hpp"
#include "braid/policy/stream_order.hpp"
#include "braid/policy/token_bucket.hpp"

namespace braid::backfill {

constexpr int kMostWorkers = 64;
constexpr int kMostBatchRows = 10'000'000;

// The values of a key's columns, as C strings. NIL stands before every row.
using KeyValue = List*;

struct KeyRange {
    KeyValue after;
    KeyValue up_to;
};

struct Job {
    int id;
    const char* name;
    Oid owner;
    bool is_started;
    bool is_paused;
    int workers;
    policy::TokenBucket bucket;
    std::span<policy::Step> steps;
    std::optional<int> turn;
    bool has_health_limits;
    const char* held_by;
    int64 max_wal_rate;      // bytes a second, or 0
    TimestampTz wal_due_at;  // when that rate will have paid for the WAL written so far

    static std::optional<Job> load(int id);
    // Raises an error unless the job exists, and the current role is its owner or a superuser.
    static Job find(const char* name);
    static Job find_and_lock(const char* name);

    [[nodiscard]] bool may_run() const { return is_started && !is_paused && bucket.rate != bucket.kPaused; }
};

// Holds the range of one batch after another.
struct Slot {
    int number;
    bool is_pending;
    KeyRange range;
    int64 first_row;
    int rows_claimed;
    int64 rows_done;
    int64 rows_stored;  // as the statement counted them

    static Slot from(const pg::Row& row);
};

struct Stream {
    int job;
    int number;
    Oid source;
    const char* source_name;
    Oid target;
    const char* statement;  // null for a copy
    const char* filter;
    bool is_descending;
    bool is_mirror;
    bool is_swapped;
    const char* search_path;
    List* settings;  // as name=value
    List* key_columns;
    const char* key_order;
    int batch_rows;
    int64 batch_bytes;
    List* skipped_keys;  // as describe_key() gives them
    bool has_failed;
    bool is_stopped;  // paused or failed
    policy::TokenBucket bucket;
    KeyValue last_key;
    KeyValue claimed_key;
    policy::StreamProgress progress;
    std::span<Slot> slots;
    TimestampTz tried_at;
    pg::Row row;  // for what only one place reads, within the same transaction

    static std::optional<Stream> load(int job, int number);
    static std::span<Stream> load_all(int job);

    [[nodiscard]] RowKey key() const { return {job, number}; }
    [[nodiscard]] bool has_begun() const { return last_key != NIL || progress.is_exhausted; }
    [[nodiscard]] bool is_done() const { return progress.is_exhausted && progress.rows_pending == 0 && !has_failed; }
    // Up to which everything is committed.
    [[nodiscard]] KeyValue position() const;
};

}  // namespace braid::backfill
