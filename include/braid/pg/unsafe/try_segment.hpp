#pragma once

#include "braid/pg/server.hpp"

namespace braid::pg {

// Creates a shared memory segment under the current resource owner, or returns null and sets `failure` to the
// server's message. It also fails unless `headroom` more bytes are free.
dsm_segment* try_create_segment(size_t size, size_t headroom, const char** failure);

}  // namespace braid::pg
