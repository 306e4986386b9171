#pragma once

#include "braid/write/plan/blockers.hpp"

namespace braid::write {

// The blocker of every COPY in this session, if there is one.
std::optional<Blocker> preload_order_blocker();

void install_copy_hook();

}  // namespace braid::write
