#pragma once

#include "braid/pg/server.hpp"

namespace braid::pg {

// Runs `body` in a subtransaction. If it raises an error, all that it did is undone and the error is returned.
// A cancel, a deadlock or a serialization failure is raised again.
ErrorData* try_in_subtransaction(void (*body)(void*), void* argument);

template <typename Body>
ErrorData* try_in_subtransaction(Body body) {
    return try_in_subtransaction([](void* argument) { (*static_cast<Body*>(argument))(); }, &body);
}

}  // namespace braid::pg
