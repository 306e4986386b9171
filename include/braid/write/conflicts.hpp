#pragma once

#include "braid/write/open_leaves.hpp"

// ON CONFLICT DO NOTHING. A sibling's unconfirmed row would pass for a finished row of our own transaction, so two
// writers could both give way to rows that are then withdrawn. The caller is therefore the leaf's only writer.
namespace braid::write {

// The leaf's own indexes for the arbiters that the plan names. None means all.
List* arbiters_for(const OpenLeaf* leaf, std::span<const Oid> of_target);

// `row` is for the checks and the indexes, and `carrier` holds the same tuple for the table.
RowOutcome insert_unless_conflicting(OpenLeaf* leaf, TupleTableSlot* row, TupleTableSlot* carrier, EState* estate);

}  // namespace braid::write
