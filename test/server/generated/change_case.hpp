// Makes up a table with rows, and a transaction that changes them in bulk.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "generated/surroundings.hpp"

namespace generator {

struct ChangeCase {
    Surroundings surroundings;
    Statements setup;
    // Inside the transaction. Any of them may fail, and none depends on where an earlier one has put its rows.
    Statements steps;
    // Their answers do not depend on the order of rows on disk.
    std::vector<std::string> observations;

    std::string script() const;
};

// What a case's table has, as far as its statements must know.
struct ChangedTable {
    int rows = 0;
    bool is_partitioned = false;
    bool has_view = false;
    bool has_large_values = false;
    bool key_is_deferrable = false;
    bool is_referenced = false;
};

// A table t (id, k, n, v) with the key (id, k), a source s with the same columns that matches half of it, and an empty
// table archive. Triggers write to a table log.
ChangedTable add_changed_table(Random& random, ChangeCase& test);

// `version` is the server's major version.
ChangeCase generate_change_case(std::uint64_t seed, int version);

}  // namespace generator
