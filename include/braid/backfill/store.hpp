#pragma once

// Jobs live in the extension's tables, which no ordinary role may touch. All access goes through here.

#include "braid/pg/sql.hpp"
#include "braid/policy/stream_order.hpp"
#include "braid/policy/token_bucket.hpp"

namespace braid::backfill {

constexpr int kMostWorkers = 64;
constexpr int kMostBatchRows = 10'000'000;

// A statement on those tables, run as a superuser. Declare it static: it keeps its plan.
class StoreQuery {
public:
    constexpr explicit StoreQuery(const char* sql) : sql_(sql) {}
    std::span<pg::Row> operator()(std::initializer_list<pg::Value> values);

private:
    const char* sql_;
    SPIPlanPtr plan_ = nullptr;
};

// Whether this database has the extension's own tables, where nobody but a superuser could have put others.
bool store_exists();

// Every change to a job or its streams is made under this lock, which lasts to the end of the transaction. Running a
// batch does not take it. Unlike a row lock, it writes no WAL.
void lock_job(int job);
bool holds_job_lock(int job);

// The values of a key's columns, as C strings. NIL stands before every row.
using KeyValue = List*;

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

    static std::optional<Job> load(int id);
    // Raises an error unless the job exists, and the current role is its owner or a superuser.
    static Job find(const char* name);
    static Job find_and_lock(const char* name);

    [[nodiscard]] bool may_run() const { return is_started && !is_paused && bucket.rate != bucket.kPaused; }
};

struct Stream {
    int job;
    int number;
    Oid source;
    const char* source_name;
    Oid target;
    const char* statement;  // null for a copy
    const char* search_path;
    List* key_columns;
    const char* key_order;
    int batch_rows;
    bool is_stopped;  // paused or failed
    policy::TokenBucket bucket;
    KeyValue last_key;
    KeyValue claimed_key;
    policy::StreamProgress progress;
    int free_slot;
    TimestampTz tried_at;

    static std::span<Stream> load_all(int job);

    [[nodiscard]] bool has_begun() const { return last_key != NIL || progress.is_exhausted; }
};

}  // namespace braid::backfill
