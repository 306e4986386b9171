// Holding a load still, so that a test can look at it or disturb it.
#pragma once

#include "fixture.hpp"

#include <cstdint>
#include <string>
#include <vector>

// Stops a source at a chosen row until it is opened. It is an advisory lock, held by a session of its own.
class Gate {
public:
    // Starts closed. Any process that comes to a row whose id is `first_row` or more waits.
    Gate(const Server& server, std::int64_t first_row);

    // A parallel-safe condition for the source's WHERE clause. It is true for every row.
    std::string condition() const;
    void open();

private:
    Connection holder_;
    std::int64_t first_row_;
};

// Watches the session that runs a load, and its workers, from another session.
class LoadWatcher {
public:
    LoadWatcher(const Server& server, Connection& loader);

    std::vector<std::string> worker_pids();
    // Whether another session's lock blocks the load, and every one of its processes is asleep.
    bool stalled();

    // These throw if the load ends first.
    void wait_until_stalled();
    void wait_until_stalled_with_workers();

    Connection observer;

private:
    void require_running();

    Connection& loader_;
    int leader_pid_;
};
