// The workloads, as data. Each runs in a database of its own and writes to a table named t.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "support/connection.hpp"

namespace bench {

enum class Part { whole, first_half, second_half };
using Load = std::function<void(support::Connection&, Part)>;

struct BulkCase {
    std::string name;
    double target = 0;            // The least acceptable stock time over pg_braid time.
    double target_on_18 = 0;      // If that is another.
    std::string setup;            // Runs once.
    std::string session_setup{};  // Runs in every session, for temporary tables.
    // These two run before each write.
    std::string drop_target = "DROP TABLE IF EXISTS t";
    std::string make_target = "SELECT";
    bool is_filled = false;  // By make_target, so it is vacuumed too.
    std::string statement;
    std::vector<std::string> halves{};  // What split sessions run, if there is no `source`.
    // The table the statement ends on. Split sessions add a WHERE to take half of it. Without one there is no split.
    std::string source{};
    bool compare_routing = false;       // Also time the other routings, and a single writer.
    std::string compared = "t";         // The part of a row that every way must write alike.
    std::string compared_when_split{};  // If that is less.
    Load load{};                        // Runs in place of the statement.
    bool needs_workers = true;
    bool can_be_split = true;  // For a `load`.
    bool needs_logical_wal = false;
};

struct SmallCase {
    std::string label;
    std::string setup;
    std::string statement;  // $1 is an id from 1 to small_case_ids.
    bool prepared = false;
    std::string reset = "TRUNCATE t";
    double target = 0.97;
};

inline constexpr int small_case_ids = 9900;

std::vector<BulkCase> bulk_cases(std::int64_t rows);
std::vector<SmallCase> small_cases();

}  // namespace bench
