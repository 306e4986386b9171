#pragma once

#include "braid/backfill/store.hpp"

// Starting a job's workers. Any one of them starts the others, so a job needs no process while it is paused or done.
namespace braid::backfill {

struct WorkerRequest {
    Oid database;
    Oid owner;
    int job;
    int delay_ms;

    bool operator==(const WorkerRequest&) const = default;
};

bool try_start_worker(const WorkerRequest& request);
// With no free slot, leaves the request to the launcher. False if there is none, or its queue is full.
bool request_worker(const WorkerRequest& request);

// Those of this job that have joined it, apart from the current process. Exact under the job's lock.
int count_workers(const Job& job);
// The new worker waits for the job's lock, so it sees the outcome of the caller's transaction.
void ensure_worker(const Job& job);

void install_launcher();

}  // namespace braid::backfill
