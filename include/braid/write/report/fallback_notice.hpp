#pragma once

#include "braid/pg/server.hpp"

namespace braid::write {

// Acts on braid.on_fallback for a write that is serial.
void announce_fallback(Oid target, const List* reasons);

}  // namespace braid::write
