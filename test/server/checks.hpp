// What tests assert about a finished load.
#pragma once

#include "support/connection.hpp"

#include <cstdint>
#include <string>

// A query's whole result, one row a line, for comparing and printing.
std::string result_text(const support::Outcome& outcome);

// Equal for two tables, or subqueries in parentheses, that hold the same rows in any order.
std::string checksum(support::Connection& db, const std::string& relation);

std::int64_t count_rows(support::Connection& db, const std::string& relation);

// The session's last load wrote this many rows, did not fall back, and workers wrote some of them.
void check_workers_wrote(support::Connection& db, std::int64_t rows);

// The session's last load ran on the stock path, and says why.
void check_fell_back(support::Connection& db);

// Runs an INSERT that must write this many rows, with workers.
void load_in_parallel(support::Connection& db, const std::string& insert, std::int64_t rows);

// Every leaf of the table, its TOAST table and all their indexes are sound, and each row is in the right leaf.
void check_integrity(support::Connection& db, const std::string& table);

// The table holds exactly the rows of `expected`, as for checksum(), and passes check_integrity().
void check_holds(support::Connection& db, const std::string& table, const std::string& expected);

// How many processes wrote in the session's last load, in all or into one partition.
std::int64_t last_writers(support::Connection& db);
std::int64_t last_writers(support::Connection& db, const std::string& partition);
