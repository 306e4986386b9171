// The memory and CPU time of a statement's processes, sampled from /proc every millisecond.
// Sampling takes CPU time itself, so it is never done during a timed run.
#pragma once

#include <functional>

#include "support/connection.hpp"

namespace bench {

struct ProcessUsage {
    double peak_private_bytes = 0;  // The highest sum of RssAnon over the leader and its workers.
    double serial_share = 0;        // The leader's CPU time while no worker is alive, over everyone's CPU time.
};

double private_bytes_of(pid_t pid);

ProcessUsage run_sampled(const support::Connection& session, const std::function<void()>& work);

}  // namespace bench
