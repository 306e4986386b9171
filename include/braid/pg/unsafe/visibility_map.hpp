#pragma once

// The server changes the map's bits for one heap page at a time, with that page locked. These change many at once, and
// log the map's pages whole.

#include "braid/pg/server.hpp"

namespace braid::pg {

// Marks pages as all-visible and all-frozen. They already say so themselves, and no other session can reach them.
void mark_frozen(Relation table, BlockNumber first, BlockNumber end);

// Clears the bits of pages that are about to change. That is safe at any time.
void forget_visibility(Relation table, std::span<const BlockNumber> ascending_blocks);

}  // namespace braid::pg
