#pragma once

#include "braid/pg/server.hpp"

namespace braid::pg {

bool inside_trigger();

// Runs `body` in as many subtransactions, one inside the other. If it raises an error, all that it did is undone and
// the error is returned. The server asserts that it never rolls back into a transaction that is committing, as one is
// when its deferred triggers run. So it takes two levels where that may be so.
ErrorData* catch_in_subtransaction(int levels, void (*body)(void*), void* argument);

template <typename Body>
ErrorData* catch_in_subtransaction(Body body) {
    return catch_in_subtransaction(
        2, [](void* argument) { (*static_cast<Body*>(argument))(); }, &body);
}

// Runs `body` in a subtransaction. If it raises an error, all that it did is undone and the error is returned.
// A cancel, a deadlock or a serialization failure is raised again.
ErrorData* try_in_subtransaction(void (*body)(void*), void* argument);

template <typename Body>
ErrorData* try_in_subtransaction(Body body) {
    return try_in_subtransaction([](void* argument) { (*static_cast<Body*>(argument))(); }, &body);
}

}  // namespace braid::pg
