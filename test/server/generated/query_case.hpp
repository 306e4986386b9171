// Makes up tables and queries.
#pragma once

#include "generated/random.hpp"
#include "generated/surroundings.hpp"

#include <cstdint>
#include <string>
#include <vector>

namespace generator {

struct Feature {
    std::string setting;
    std::string node;
};

// In a query, each $k becomes a random partition key, $id an id and $n a small count. The rows may come in any order.
struct Shape {
    const Feature& feature;
    std::string query;
    std::string settings{};
};

const std::vector<Shape>& shapes();

// The tables that the shapes read, in a schema of their own.
struct TableSet {
    const char* schema;
    int ids;
    // The planner expects this many times the rows that there are.
    int overestimate = 1;
};

std::string create_tables(const TableSet& set, Random& random);

struct Query {
    // Empty unless the query has parameters.
    std::string preparation;
    std::string statement;
};

// A varied hole is a literal, a parameter of a generic plan, a sub-query or a reference to an outer query.
enum class Holes : std::uint8_t { Literal, Varied };

Query fill_in(const Shape& shape, const TableSet& set, Holes holes, Random& random);

}  // namespace generator
