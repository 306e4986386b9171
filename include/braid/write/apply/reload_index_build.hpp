#pragma once

// Writers leave most indexes of a reloaded leaf alone (see IndexUpkeep). They are built with these once all rows are
// stored, and before any trigger or key check fires.

#include "braid/write/pipeline/leaf_locks.hpp"
#include "braid/write/shared/line_log.hpp"

namespace braid::write {

// The indexes that are still to be built, as a list of OIDs.
List* indexes_to_build(std::span<const LeafFacts> leaves, const LeafLocks& locks);

// Those that are best built side by side, each by one process, the largest first. They get new, empty files.
List* prepare_side_by_side(const List* indexes);

// In the leader and each worker: builds the next of those until none is left.
void build_side_by_side(const List* indexes, pg_atomic_uint32* taken);

// Outside parallel mode. An index may have entries already. `lines` may be null.
void build_one_by_one(const List* indexes, bool may_have_entries, LineLog* lines);

}  // namespace braid::write
