// Running one COPY with and without pg_braid.
#pragma once

#include "fixture.hpp"
#include "support/copy_in.hpp"
#include "tables.hpp"

#include <cstdint>
#include <string>

// A COPY that falls back fails here, so that it cannot pass for a parallel one.
struct WithTarget : Server {
    WithTarget() {
        create_target(db);
        db.exec("SET braid.on_fallback = error");
    }
};

enum class From : std::uint8_t { Stdin, File, Program };

struct Copy {
    std::string data;
    std::string options{};  // What follows the source in the statement.
    From from = From::Stdin;
    std::string target = "t";  // With any column list.
    std::size_t message_bytes = support::CopyIn::usual_message_bytes;
    std::string before{};  // Runs first, in the same transaction.
};

struct CopyResult {
    Outcome outcome;
    std::string notices;
    std::string rows;  // A checksum of t, with the partition of each row.
    std::int64_t worker_rows = 0;
    std::string fallback_reasons;
};

// Leaves the rows in the table.
Outcome try_copy(Connection& db, const Copy& copy);

// Runs the COPY on stock and on pg_braid, rolling both back, and checks that a client could not tell which was which.
// Returns pg_braid's result.
CopyResult check_same_as_stock(Connection& db, const Copy& copy);

// Also checks that it loads this many rows, and that workers write them.
void check_loads_as_stock(Connection& db, const Copy& copy, std::int64_t rows);

// Also checks that it fails, with this text in the error.
void check_fails_as_stock(Connection& db, const Copy& copy, const std::string& text);

// Lines for create_target()'s table, with the ids from `first` to `last`.
std::string numbered_lines(int first, int last, char delimiter = '\t', const std::string& line_end = "\n");
