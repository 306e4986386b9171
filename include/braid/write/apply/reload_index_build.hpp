#pragma once

#include "braid/write/pipeline/leaf_locks.hpp"
#include "braid/write/shared/line_log.hpp"

namespace braid::write {

// Writers leave most indexes of a reloaded leaf alone (see IndexUpkeep). The leader builds them with this once all rows
// are stored, outside parallel mode, and before any trigger or key check fires. An index may have
// entries already if a function has stored rows meanwhile. `lines` may be null.
void build_reload_indexes(std::span<const LeafFacts> leaves, const LeafLocks& locks, bool may_have_entries,
                          LineLog* lines);

}  // namespace braid::write
