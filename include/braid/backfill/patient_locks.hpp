#pragma once

#include "braid/pg/server.hpp"

namespace braid::backfill {

// A request for a strong lock makes all later ones queue behind it. So these are asked for with a time limit, let go
// when that passes, and asked for again after a pause, until the caller is cancelled.
struct PatientLocks {
    static constexpr int kDefaultTimeoutMs = 2000;

    List* tables;
    LOCKMODE mode;
    int timeout_ms = kDefaultTimeoutMs;  // for all of them together
    bool may_commit = false;             // during the pauses; the caller has no snapshot then

    // A lock that `body` has to wait for is treated alike, and all that it did is undone first.
    void run(void (*body)(void*), void* argument);

    template <typename Body>
    void run(Body body) {
        run([](void* argument) { (*static_cast<Body*>(argument))(); }, &body);
    }
};

// Inside a procedure. What follows must see the catalogs as they are, whatever the session's default.
void commit_and_read_committed();

}  // namespace braid::backfill
