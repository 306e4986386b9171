#pragma once

#include "braid/pg/server.hpp"

namespace braid::write {

constexpr size_t kMostArbiters = 32;

// The table that a statement writes, and what all its writers must agree on to store a row as the leader would.
struct WriteTarget {
    Oid table;
    Index range_table_index;
    CommandId command;  // set when the write begins
    int insert_options;
    AttrNumber numbered_column;               // see RowNumbers
    bool has_combo_ids;                       // for changing rows that this transaction has stored
    std::array<Oid, kMostArbiters> arbiters;  // the indexes that ON CONFLICT names, padded with InvalidOid
};

inline std::span<const Oid> without_padding(std::span<const Oid> padded) {
    return {padded.begin(), std::ranges::find(padded, InvalidOid)};
}

}  // namespace braid::write
