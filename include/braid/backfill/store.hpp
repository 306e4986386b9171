#pragma once

// Jobs live in the extension's tables, which no ordinary role may touch. All access goes through here.
// A database may still have the tables of 0.1.0, so C++ must not name a later column in SQL that 0.1.0 can reach.

#include "braid/pg/sql.hpp"

namespace braid::backfill {

// A statement on those tables, run as a superuser. Declare it static: it keeps its plan.
class StoreQuery {
public:
    constexpr explicit StoreQuery(const char* sql) : sql_(sql) {}
    std::span<pg::Row> operator()(std::initializer_list<pg::Value> values);

private:
    const char* sql_;
    SPIPlanPtr plan_ = nullptr;
};

// The same for a statement that is too rare to keep a plan for. Every name in its result has its schema.
std::span<pg::Row> query_once(const char* sql, std::initializer_list<pg::Value> values);

// Whether this database has the extension's own tables, where nobody but a superuser could have put others.
bool store_exists();
Relation open_store_table(const char* name, LOCKMODE lock);

// Every change to a job or its streams is made under this lock, which lasts to the end of the transaction. Running a
// batch does not take it. Unlike a row lock, it writes no WAL.
void lock_job(int job);
bool holds_job_lock(int job);

}  // namespace braid::backfill
