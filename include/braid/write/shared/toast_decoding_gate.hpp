#pragma once

#include "braid/pg/server.hpp"

namespace braid::write {

// Logical decoding reassembles a transaction's TOAST chunks in one table, and empties it after any row of any
// relation. So from a value's first chunk to its row, no sibling may log a row: an insert that may toast passes this
// gate alone, and all others pass together. It is not an LWLock, because that would hold off cancellation.
//
// A holder that fails never leaves. That is harmless, since the leader then ends all the writers.
class ToastDecodingGate {
public:
    ToastDecodingGate();

    void enter(bool alone);
    void leave(bool alone);

private:
    bool try_enter(bool alone);

    slock_t mutex_{};
    ConditionVariable changed_{};
    int together_inside_ = 0;
    int alone_waiting_ = 0;
    bool alone_inside_ = false;
};

}  // namespace braid::write
