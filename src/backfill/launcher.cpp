// The launcher exists only if the library is preloaded. When the server starts, recovers or is promoted, it sends a
// scout into each database to find the jobs. After that it sleeps, unless a job is waiting for a worker slot.

#include "braid/backfill/launcher.hpp"

#include "braid/backfill/pool.hpp"
#include "braid/backfill/signals.hpp"
#include "braid/pg/nodes.hpp"

namespace braid::backfill {
namespace {

constexpr int kRetryMs = 100;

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

void install_launcher() {
    if (!process_shared_preload_libraries_in_progress || IsBinaryUpgrade) {
        return;
    }
    install_request_queue();
    BackgroundWorker launcher = describe_process("pg_braid launcher", "braid_backfill_launcher");
    launcher.bgw_restart_time = 1;
    RegisterBackgroundWorker(&launcher);
}

extern "C" PGDLLEXPORT void braid_backfill_launcher(Datum /*unused*/) {
    accept_signals();
    BackgroundWorkerInitializeConnection(nullptr, nullptr, 0);
    MemoryContext memory = AllocSetContextCreate(TopMemoryContext, "braid launcher", ALLOCSET_DEFAULT_SIZES);
    for (List* unvisited = list_databases();; MemoryContextReset(memory)) {
        while (unvisited != NIL && run_scout(linitial_oid(unvisited))) {
            unvisited = list_delete_first(unvisited);
        }
        const bool any_waits = pg::in_context(memory, start_queued_workers);
        wait_for_latch(any_waits || unvisited != NIL ? kRetryMs : -1);
        reload_settings_if_asked();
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
