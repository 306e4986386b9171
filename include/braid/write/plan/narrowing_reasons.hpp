#pragma once

#include "braid/write/plan/blockers.hpp"
#include "braid/write/plan/leaf_facts.hpp"

namespace braid::write {

// What narrows a load without changing how it is admitted. Only braid.write_blockers() asks, so no load pays for
// putting these into words.
void add_table_narrowings(Oid target, std::span<const LeafFacts> leaves, const LeaderWork& work, Blockers* blockers);
void add_server_narrowings(Blockers* blockers);

}  // namespace braid::write
