// Unforced loads, in which the leader writes too, and a way to hold each of them still in the middle of its work.
#pragma once

#include "pause.hpp"

#include <optional>
#include <string>
#include <vector>

struct LoadKind {
    const char* name;
    // Changes create_target()'s table.
    const char* setup = "";
    const char* clause = "";
    // A reload is held while it builds an index, and any other load while it writes rows.
    bool is_reload = false;
};

const std::vector<LoadKind>& load_kinds();

// Loads the server's table s into a new table t, in a transaction on `server.db`.
class HeldLoad {
public:
    // Enough for all writers to start at once. The test makes s with create_source().
    static constexpr int rows = 52'000;

    // Returns once the load has stalled at a gate, with workers running.
    HeldLoad(Server& server, const LoadKind& kind);

    void terminate_a_worker();
    void terminate_the_leader();
    // Makes recovery find on disk what has been written so far.
    void checkpoint();

    // These two are for when the load has been stopped, and `server.db` is out of its transaction.
    void check_table_is_as_before();
    void check_load_now_succeeds();

private:
    void start();

    Server& server_;
    const LoadKind& kind_;
    std::optional<Gate> gate_;
    LoadWatcher watcher_;
    int leader_pid_;
    std::string rows_before_;
    std::string index_file_;
};
