// Makes up a schema, data and a load from a seed.
//
// Each step below adds its part to a Case. A step draws from a table of small functions or strings, so covering a new
// feature means adding an entry to one of those tables.
#pragma once

#include "generated/random.hpp"
#include "generated/surroundings.hpp"

#include <cstdint>
#include <string>
#include <vector>

namespace generator {

// From this estimate on, all writers start at once.
inline constexpr int known_large_rows = 50'000;
// Breaks the foreign key, the policy and the view's condition.
inline constexpr const char* forbidden_amount = "0.01";

struct Column {
    std::string name;
    std::string definition;
    // Whether the load takes it from the column of that name in the table `source`.
    bool supplied = true;
    // Whether two runs must store the same value.
    bool repeatable = true;
};

struct Case {
    Surroundings surroundings;

    // The table is called t. The load goes into `target`, which is t or one of its partitions.
    std::vector<Column> columns;
    std::vector<std::string> parents;
    std::vector<std::string> leaves;
    std::string target;
    bool has_null_keys = false;
    bool has_expression_keys = false;
    bool has_deferrable_key = false;
    int rows = 0;
    bool in_transaction = false;

    // Each is empty if the load does without it.
    std::string view;
    std::string on_conflict;
    std::string returning;

    // The script, in the order it runs. Only `load` may fail, and only if there is a fault.
    // Another session runs `setup`, unless it opens the load's transaction.
    Statements setup;
    Statements session_setup;
    Statements settings;
    Statements before_load;
    std::string load;
    Statements after_load;
    // Queries that must answer as on stock, both straight after the load and at the end.
    Statements observations;

    bool has_fault = false;

    // So many rows that costly values and indexes are left out.
    bool is_large() const { return rows >= known_large_rows; }
    // The names of the supplied columns after id, each with a comma in front.
    std::string supplied_after_id() const;
    std::string script() const;
};

void add_columns(Random& random, Case& test);
void add_tables(Random& random, Case& test);
void add_constraints_and_indexes(Random& random, Case& test);
void add_settings(Random& random, Case& test);
void add_data(Random& random, Case& test);
void add_leader_work(Random& random, Case& test);
void add_fault(Random& random, Case& test);
void add_load(Random& random, Case& test);

// An even seed gives an unforced load.
Case generate(std::uint64_t seed);

}  // namespace generator
