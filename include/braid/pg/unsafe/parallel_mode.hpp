#pragma once

#include "braid/pg/server.hpp"

namespace braid::pg {

// Runs one call outside parallel mode, while workers may be alive. The call must not take a transaction id or make a
// combo command id, because the workers would not learn of it. command_counter.hpp says when it may advance that. Not
// for use in a subtransaction that began in parallel mode.
void outside_parallel_mode(void (*call)(const void*), const void* argument);

template <typename Call>
void outside_parallel_mode(const Call& call) {
    outside_parallel_mode([](const void* argument) { (*static_cast<const Call*>(argument))(); }, &call);
}

}  // namespace braid::pg
