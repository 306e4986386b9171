#pragma once

#include "braid/pg/server.hpp"

namespace braid::pg {

// A block in the server's main shared memory, which only a preloaded library can have.
struct SharedBlock {
    const char* name;
    size_t (*size)();
    int locks;  // in a tranche of the same name
    // Runs at start-up and again after each crash. A new block has yet to be initialised.
    void (*attach)(void* memory, bool is_new);
};

void request_shared_block(const SharedBlock* block);

}  // namespace braid::pg
