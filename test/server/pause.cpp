#include "pause.hpp"

#include <stdexcept>

Gate::Gate(const Server& server, std::int64_t first_row) : holder_(server.connect()), first_row_(first_row) {
    // The server's own name for this function is parallel restricted, which would keep the source in the leader.
    if (holder_.boolean("SELECT to_regproc('wait_at_gate') IS NULL")) {
        holder_.exec(
            "CREATE FUNCTION wait_at_gate(bigint) RETURNS void LANGUAGE internal STRICT PARALLEL SAFE "
            "AS 'pg_advisory_xact_lock_shared_int8'");
    }
    holder_.exec(compose("SELECT pg_advisory_lock({})", first_row_));
}

std::string Gate::condition() const {
    // IS NOT NULL, because the planner expects it to keep nearly every row.
    return compose("CASE WHEN id >= {} THEN wait_at_gate({})::text ELSE '' END IS NOT NULL", first_row_, first_row_);
}

void Gate::open() { holder_.exec("SELECT pg_advisory_unlock_all()"); }

LoadWatcher::LoadWatcher(const Server& server, Connection& loader)
    : observer(server.connect()), loader_(loader), leader_pid_(loader.backend_pid()) {}

std::vector<std::string> LoadWatcher::worker_pids() {
    return observer.column(compose("SELECT pid FROM pg_stat_activity WHERE leader_pid = {} ORDER BY pid", leader_pid_));
}

bool LoadWatcher::stalled() {
    return observer.boolean(
        compose("SELECT cardinality(pg_blocking_pids({})) > 0 "
                "AND bool_and(coalesce(wait_event_type, '') IN ('Lock', 'IPC', 'Extension')) "
                "FROM pg_stat_activity WHERE {} IN (pid, leader_pid)",
                leader_pid_, leader_pid_));
}

void LoadWatcher::wait_until_stalled() {
    wait_until("the load stalls", [this] {
        require_running();
        return stalled();
    });
}

void LoadWatcher::wait_until_stalled_with_workers() {
    wait_until("the load stalls with workers running", [this] {
        require_running();
        return !worker_pids().empty() && stalled();
    });
}

void LoadWatcher::require_running() {
    if (loader_.busy()) return;
    const Outcome outcome = loader_.wait();
    throw std::runtime_error("the load ended instead of stalling: " + outcome.tag + outcome.message);
}
