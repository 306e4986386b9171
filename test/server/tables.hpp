// The tables and indexes that most tests load.
#pragma once

#include "support/connection.hpp"

#include <string>
#include <vector>

// t (id bigint, k int, v text) with a primary key (id, k), listed by k into t0 to t3 and the default td.
// Large values of v are stored out of line uncompressed, so that cheap repeated text makes many TOAST chunks.
void create_target(support::Connection& db);

// s (id, k, v) with ids from 1, analyzed. `k` and `v` are expressions over id.
void create_source(support::Connection& db, int rows, const std::string& k = "id % 4",
                   const std::string& v = "md5(id::text)");

// For create_source: a value of three to six TOAST chunks in every nth row, and a small one in the others.
std::string toasted_every(int nth);

// An index that fits any table with a bigint column id, and the way to read every row back through it.
// Each kind has its own expression, so that the planner cannot answer with another index.
struct IndexKind {
    std::string method;
    std::string key;
    // Sorts the rows into buckets, one for each index search.
    std::string bucket;
    // The search for the rows of `bucket`.
    std::string search;

    std::string create_on(const std::string& table) const;
};

// Every access method in the server but btree, which amcheck verifies.
const std::vector<IndexKind>& index_kinds();
const IndexKind& index_kind(const std::string& method);
