#include "braid/backfill/pool.hpp"

#include "braid/pg/backfill_compat.hpp"
#include "braid/pg/main_shared_memory.hpp"
#include "braid/policy/worker_seats.hpp"
#include "braid/settings.hpp"

namespace braid::backfill {
namespace {

constexpr const char* kQueueName = "pg_braid backfill queue";
constexpr const char* kWorkerType = "pg_braid backfill";

struct Queue {
    LWLock* lock;
    Latch* launcher;
    size_t count;
    std::array<WorkerRequest, kMostWaitingJobs> requests;
};

Queue* queue = nullptr;

void attach_queue(void* memory, bool is_new) {
    queue = static_cast<Queue*>(memory);
    if (is_new) {
        *queue = {&GetNamedLWLockTranche(kQueueName)->lock, nullptr, 0, {}};
    }
}

constexpr pg::SharedBlock kQueueBlock{kQueueName, [] { return sizeof(Queue); }, 1, attach_queue};

bool try_start_worker(const WorkerRequest& request) {
    BackgroundWorker worker = describe_process(kWorkerType, "braid_backfill_worker");
    static_assert(sizeof(request) <= sizeof(worker.bgw_extra));
    std::memcpy(worker.bgw_extra, &request, sizeof(request));
    return RegisterDynamicBackgroundWorker(&worker, nullptr);
}

// The postmaster records a worker's id only after the fork, by when the worker may be asking about itself.
const char* worker_type(const PgBackendStatus& process) {
    if (process.st_backendType != B_BG_WORKER) {
        return nullptr;
    }
    return process.st_procpid == MyProcPid ? MyBgworkerEntry->bgw_type
                                           : GetBackgroundWorkerTypeByPid(process.st_procpid);
}

template <typename Use>
void for_each_worker(Use use) {
    pgstat_clear_backend_activity_snapshot();
    for (int number = 1; number <= pgstat_fetch_stat_numbackends(); ++number) {
        const PgBackendStatus& process = pg::backend_status(number);
        const char* type = worker_type(process);
        if (type != nullptr && strcmp(type, kWorkerType) == 0) {
            use(process);
        }
    }
}

// What braid.backfill_workers() counts.
const char* name_in_job(int job) { return psprintf("%s %d", kWorkerType, job); }

int64 key_of_job(Oid database, int job) {
    return static_cast<int64>(uint64{database} << 32 | static_cast<uint32>(job));
}

// A worker that has been registered but has not yet connected is missed. It counts for itself as it starts.
struct Census {
    Census()
        : claims(pg::make_array<policy::SeatClaim>(max_worker_processes + kMostWaitingJobs)),
          processes(pg::make_array<const PgBackendStatus*>(max_worker_processes)) {
        size_t count = 0;
        for_each_worker([&](const PgBackendStatus& process) {
            // A statement can change its worker's name, which then counts as a job of its own.
            const bool has_job = std::string_view(process.st_appname).starts_with(kWorkerType);
            const int job = has_job ? static_cast<int>(strtol(process.st_appname + strlen(kWorkerType), nullptr, 10))
                                    : -process.st_procpid;
            own = process.st_procpid == MyProcPid ? &claims[count] : own;
            processes[count] = &process;
            claims[count++] = {key_of_job(process.st_databaseid, job), false, process.st_proc_start_timestamp};
        });
        workers = count;
        if (queue != nullptr) {
            LWLockAcquire(queue->lock, LW_SHARED);
            for (const WorkerRequest& request : std::span(queue->requests).first(queue->count)) {
                claims[count] = {key_of_job(request.database, request.job), true, static_cast<int64>(count)};
                ++count;
            }
            LWLockRelease(queue->lock);
        }
        claims = claims.first(count);
    }

    std::span<policy::SeatClaim> claims;  // the workers, then the queue
    std::span<const PgBackendStatus*> processes;
    size_t workers = 0;
    const policy::SeatClaim* own = nullptr;
};

// Workers leave between batches. A job that has others loses a long batch rather than keep a job with none waiting.
void end_long_batches(const Census& census) {
    const TimestampTz now = GetCurrentTimestamp();
    const auto is_first = [&](const policy::SeatClaim& claim) {
        return policy::rank_in_job(census.claims, claim) == 0;
    };
    if (std::ranges::none_of(census.claims.subspan(census.workers), is_first)) {
        return;
    }
    for (size_t i = 0; i < census.workers; ++i) {
        const PgBackendStatus& process = *census.processes[i];
        if (process.st_xact_start_timestamp != 0 && now - process.st_xact_start_timestamp > policy::kSeatTurn &&
            !is_first(census.claims[i]) &&
            !policy::keeps_seat(census.claims, census.claims[i], settings::max_backfill_workers, now)) {
            ereport(LOG,
                    errmsg("ending backfill worker %d, whose batch keeps another job waiting", process.st_procpid));
            kill(process.st_procpid, SIGTERM);
        }
    }
}

}  // namespace

BackgroundWorker describe_process(const char* type, const char* function) {
    BackgroundWorker process{};
    strlcpy(process.bgw_name, type, sizeof(process.bgw_name));
    strlcpy(process.bgw_type, type, sizeof(process.bgw_type));
    strlcpy(process.bgw_library_name, "pg_braid", sizeof(process.bgw_library_name));
    strlcpy(process.bgw_function_name, function, sizeof(process.bgw_function_name));
    process.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION;
    process.bgw_start_time = BgWorkerStart_RecoveryFinished;
    process.bgw_restart_time = BGW_NEVER_RESTART;
    return process;
}

void install_request_queue() { pg::request_shared_block(&kQueueBlock); }

bool enqueue(const WorkerRequest& request) {
    if (queue == nullptr) {
        return false;
    }
    LWLockAcquire(queue->lock, LW_EXCLUSIVE);
    const bool is_there = std::ranges::count(std::span(queue->requests).first(queue->count), request) > 0;
    const bool fits = is_there || queue->count < kMostWaitingJobs;
    if (fits && !is_there) {
        queue->requests[queue->count++] = request;
    }
    if (queue->launcher != nullptr) {
        SetLatch(queue->launcher);
    }
    LWLockRelease(queue->lock);
    return fits;
}

// Where no request can wait, a job's first worker starts anyway, and another job's last one makes room.
bool request_worker(const WorkerRequest& request) {
    const Census census;
    const bool has_room = std::ssize(census.claims) < settings::max_backfill_workers;
    const policy::SeatClaim claim{key_of_job(request.database, request.job), true, 0};
    const bool may_start = has_room || (queue == nullptr && policy::rank_in_job(census.claims, claim) == 0);
    return (may_start && try_start_worker(request)) || enqueue(request);
}

void request_successor(const WorkerRequest& request) {
    if (!enqueue(request)) {
        try_start_worker(request);
    }
}

// Only the launcher takes requests out, so their places in the queue stay as the census found them.
bool start_queued_workers() {
    LWLockAcquire(queue->lock, LW_EXCLUSIVE);
    queue->launcher = MyLatch;
    LWLockRelease(queue->lock);

    const Census census;
    end_long_batches(census);
    const std::span<policy::SeatClaim> requests = census.claims.subspan(census.workers);
    while (policy::SeatClaim* next = policy::next_to_seat(census.claims, settings::max_backfill_workers)) {
        if (!try_start_worker(queue->requests[next - requests.data()])) {
            break;
        }
        next->is_waiting = false;
    }
    LWLockAcquire(queue->lock, LW_EXCLUSIVE);
    size_t left = 0;
    for (size_t i = 0; i < queue->count; ++i) {
        if (i >= requests.size() || requests[i].is_waiting) {
            queue->requests[left++] = queue->requests[i];
        }
    }
    queue->count = left;
    LWLockRelease(queue->lock);
    return left > 0;
}

void report_standing(int job, Standing standing) {
    pgstat_report_appname(
        standing == Standing::Joined
            ? name_in_job(job)
            : psprintf("%s %s", name_in_job(job), standing == Standing::Starting ? "starting" : "leaving"));
}

bool keeps_seat() {
    const Census census;
    Assert(census.own != nullptr);
    return policy::keeps_seat(census.claims, *census.own, settings::max_backfill_workers, GetCurrentTimestamp());
}

int count_workers(int job, Oid owner) {
    const char* name = name_in_job(job);
    int count = 0;
    for_each_worker([&](const PgBackendStatus& process) {
        count += process.st_procpid != MyProcPid && process.st_databaseid == MyDatabaseId &&
                         process.st_userid == owner && strcmp(process.st_appname, name) == 0
                     ? 1
                     : 0;
    });
    return count;
}

void ensure_worker(const Job& job) {
    if (job.may_run() && count_workers(job.id, job.owner) == 0 &&
        !request_worker({MyDatabaseId, job.owner, job.id, 0})) {
        ereport(NOTICE, errmsg("backfill job \"%s\" is waiting for a worker slot", job.name),
                errhint("Call braid.backfill_wait() or braid.backfill_resume() to try again."));
    }
}

}  // namespace braid::backfill
