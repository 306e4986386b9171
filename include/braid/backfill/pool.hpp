#pragma once

#include "braid/backfill/job.hpp"

// The workers of all jobs, and the requests for more. Any worker of a job asks for the others, so a job needs no
// process while it is paused or done. Requests can wait only if the library is preloaded.
namespace braid::backfill {

struct WorkerRequest {
    Oid database;
    Oid owner;
    int job;
    int delay_ms;

    bool operator==(const WorkerRequest&) const = default;
};

constexpr size_t kMostWaitingJobs = 1024;

BackgroundWorker describe_process(const char* type, const char* function);
void install_request_queue();

// These two return false if the request is lost.
bool request_worker(const WorkerRequest& request);
bool enqueue(const WorkerRequest& request);
// Takes the place of a worker that is ending with an error.
void request_successor(const WorkerRequest& request);
// For the launcher. Returns whether any request is still waiting.
bool start_queued_workers();

// A worker shows others where it stands by its application_name. It joins and leaves under the job's lock.
enum class Standing : uint8_t { Starting, Joined, Leaving };
void report_standing(int job, Standing standing);
// Whether this worker may stay, under braid.max_backfill_workers.
bool keeps_seat();
// Those that have joined the job, apart from the current process. Exact under the job's lock.
int count_workers(int job, Oid owner);
// The new worker waits for the job's lock, so it sees the outcome of the caller's transaction.
void ensure_worker(const Job& job);

}  // namespace braid::backfill
