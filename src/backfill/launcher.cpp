// The launcher exists only if the library is preloaded. When the server starts, recovers or is promoted, it sends a
// scout into each database to find the jobs. After that it sleeps, unless a job is waiting for a worker slot.

#include "braid/backfill/launcher.hpp"

#include "braid/backfill/signals.hpp"
#include "braid/pg/main_shared_memory.hpp"
#include "braid/pg/nodes.hpp"

namespace braid::backfill {
namespace {

constexpr size_t kMostWaitingJobs = 1024;
constexpr int kRetryMs = 1000;
constexpr const char* kQueueName = "pg_braid backfill queue";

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

bool enqueue(const WorkerRequest& request) {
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

// Returns whether any is still waiting.
bool start_queued_workers() {
    LWLockAcquire(queue->lock, LW_EXCLUSIVE);
    queue->launcher = MyLatch;
    const std::span<WorkerRequest> waiting = std::span(queue->requests).first(queue->count);
    const auto first_left = std::ranges::find_if_not(waiting, try_start_worker);
    queue->count = std::shift_left(waiting.begin(), waiting.end(), first_left - waiting.begin()) - waiting.begin();
    const bool any_left = queue->count > 0;
    LWLockRelease(queue->lock);
    return any_left;
}

List* list_databases() {
    constexpr int kHalfDropped = -2;
    StartTransactionCommand();
    Relation catalog = table_open(DatabaseRelationId, AccessShareLock);
    TableScanDesc scan = table_beginscan_catalog(catalog, 0, nullptr);
    List* databases = NIL;
    while (HeapTuple tuple = heap_getnext(scan, ForwardScanDirection)) {
        const auto* database = reinterpret_cast<Form_pg_database>(GETSTRUCT(tuple));
        if (database->datallowconn && !database->datistemplate && database->datconnlimit != kHalfDropped) {
            databases = pg::in_context(TopMemoryContext, [&] { return lappend_oid(databases, database->oid); });
        }
    }
    table_endscan(scan);
    table_close(catalog, AccessShareLock);
    CommitTransactionCommand();
    return databases;
}

bool run_scout(Oid database) {
    BackgroundWorker scout = describe_process("pg_braid backfill scout", "braid_backfill_scout");
    scout.bgw_main_arg = ObjectIdGetDatum(database);
    scout.bgw_notify_pid = MyProcPid;
    BackgroundWorkerHandle* handle = nullptr;
    if (!RegisterDynamicBackgroundWorker(&scout, &handle)) {
        return false;
    }
    WaitForBackgroundWorkerShutdown(handle);
    pfree(handle);
    return true;
}

}  // namespace

bool try_start_worker(const WorkerRequest& request) {
    BackgroundWorker worker = describe_process("pg_braid backfill", "braid_backfill_worker");
    static_assert(sizeof(request) <= sizeof(worker.bgw_extra));
    std::memcpy(worker.bgw_extra, &request, sizeof(request));
    return RegisterDynamicBackgroundWorker(&worker, nullptr);
}

bool request_worker(const WorkerRequest& request) {
    return try_start_worker(request) || (queue != nullptr && enqueue(request));
}

int count_workers(const Job& job) {
    static StoreQuery query("SELECT braid.backfill_workers($1, $2) AS count");
    pgstat_clear_backend_activity_snapshot();
    return query({job.id, job.owner}).front().integer("count");
}

void ensure_worker(const Job& job) {
    // An old snapshot may show a pause that has ended.
    if ((job.may_run() || IsolationUsesXactSnapshot()) && count_workers(job) == 0 &&
        !request_worker({MyDatabaseId, job.owner, job.id, 0})) {
        ereport(NOTICE, errmsg("backfill job \"%s\" is waiting for a worker slot", job.name),
                errhint("Call braid.backfill_wait() or braid.backfill_resume() to try again."));
    }
}

void install_launcher() {
    if (!process_shared_preload_libraries_in_progress || IsBinaryUpgrade) {
        return;
    }
    pg::request_shared_block(&kQueueBlock);
    BackgroundWorker launcher = describe_process("pg_braid launcher", "braid_backfill_launcher");
    launcher.bgw_restart_time = 1;
    RegisterBackgroundWorker(&launcher);
}

extern "C" PGDLLEXPORT void braid_backfill_launcher(Datum /*unused*/) {
    accept_signals();
    BackgroundWorkerInitializeConnection(nullptr, nullptr, 0);
    for (List* unvisited = list_databases();;) {
        while (unvisited != NIL && run_scout(linitial_oid(unvisited))) {
            unvisited = list_delete_first(unvisited);
        }
        wait_for_latch(start_queued_workers() || unvisited != NIL ? kRetryMs : -1);
    }
}

// It only queues the jobs, because it may itself be in the last free slot.
extern "C" PGDLLEXPORT void braid_backfill_scout(Datum database) {
    static StoreQuery unfinished(R"(
        SELECT id, owner, name FROM braid.backfill_jobs j WHERE started AND NOT paused AND (
            EXISTS (SELECT FROM braid.backfill_streams WHERE job = j.id AND NOT exhausted) OR
            EXISTS (SELECT FROM braid.backfill_batches WHERE job = j.id AND pending)))");
    accept_signals();
    BackgroundWorkerInitializeConnectionByOid(DatumGetObjectId(database), InvalidOid, 0);
    StartTransactionCommand();
    PushActiveSnapshot(GetTransactionSnapshot());
    for (const pg::Row& job : store_exists() ? unfinished({}) : std::span<pg::Row>()) {
        if (!enqueue({MyDatabaseId, job.oid("owner"), job.integer("id"), 0})) {
            ereport(WARNING, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
                    errmsg("backfill job \"%s\" was not resumed, because %zu others are waiting", job.string("name"),
                           kMostWaitingJobs));
        }
    }
    PopActiveSnapshot();
    CommitTransactionCommand();
}

}  // namespace braid::backfill
