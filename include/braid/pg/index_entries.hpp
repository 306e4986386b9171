#pragma once

#include <span>

#include "braid/pg/server.hpp"

namespace braid::pg {

struct IndexEntry {
    IndexTuple tuple;
    Datum sorted_by;   // scratch for the sort
    bool repeats_key;  // of the entry before it, once they are sorted
};

// For an index on plain columns. The entry points to `place`.
IndexTuple form_index_entry(Relation table, Relation index, HeapTuple row, ItemPointerData place);

// Puts entries in a B-tree's order: by key, and then by row. It sorts by one column at a time, and by the next only
// where that leaves ties. So each value is fetched once, and integers are compared in line.
void sort_index_entries(Relation index, std::span<IndexEntry> entries);

}  // namespace braid::pg
