#pragma once

#include "braid/write/pipeline/leaf_locks.hpp"
#include "braid/write/shared/shared_parts.hpp"

namespace braid::write {

// Builds the indexes that the writers have left out, if any, after the last round. They may have entries already if a
// function has stored rows meanwhile.
void build_reload_indexes(dsm_segment* segment, EState* statement, const LeafLocks& locks, bool may_have_entries);

}  // namespace braid::write
