#pragma once

#include "braid/pg/server.hpp"

namespace braid::write {

// A stretch of work that writers pass either together or alone. It is not an LWLock, because that would hold off
// cancellation. A holder must need nothing from the leader, which may be waiting to enter.
//
// A holder that fails never leaves. That is harmless, since the leader then ends all the writers.
class Gate {
public:
    Gate();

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
