#include "braid/write/run/reload_indexes.hpp"

#include "braid/pg/nodes.hpp"
#include "braid/pg/sql.hpp"
#include "braid/pg/subtransaction.hpp"
#include "braid/pg/unsafe/shared_session.hpp"
#include "braid/write/apply/reload_index_build.hpp"
#include "braid/write/run/worker_launcher.hpp"

namespace braid::write {
namespace {

constexpr int kLeastSortKilobytes = 1024;

// A build can fail where stock does not, and words a duplicate differently. The indexes are then built again, one by
// one.
bool try_side_by_side(dsm_segment* segment, EState* statement, List* indexes) {
    SharedParts::Header* header = SharedParts::in(segment).header;
    const int processes = std::min(header->plan.writers, list_length(indexes));
    const char* memory = psprintf("%d", std::max(maintenance_work_mem / processes, kLeastSortKilobytes));
    const ErrorData* error = pg::try_in_subtransaction([&] {
        pg::with_settings({{"maintenance_work_mem", memory}}, [&] {
            pg::SharedSession session;
            session.begin();
            EnterParallelMode();
            WorkerLauncher workers(segment, statement, nullptr);
            workers.launch_index_builders(processes - 1, indexes);
            build_side_by_side(indexes, &header->index_builds_taken);
            WriteReport unwanted;
            workers.finish(&unwanted);
            ExitParallelMode();
            session.end();
            elog(DEBUG2, "pg_braid built %d indexes in %d processes", list_length(indexes), unwanted.writers_launched);
            return true;
        });
    });
    return error == nullptr;
}

}  // namespace

void build_reload_indexes(dsm_segment* segment, EState* statement, const LeafLocks& locks, bool may_have_entries) {
    const SharedParts shared = SharedParts::in(segment);
    List* indexes = indexes_to_build(shared.leaves, locks);
    if (indexes == NIL) {
        return;
    }
    // A stock load does not scan its table, so the statistics do not count these scans.
    pg::with_settings({{"track_counts", "off"}}, [&] {
        List* together = shared.header->plan.writers > 1 ? prepare_side_by_side(indexes) : NIL;
        const bool has_failed = together != NIL && !try_side_by_side(segment, statement, together);
        build_one_by_one(has_failed ? indexes : list_difference_oid(indexes, together), may_have_entries || has_failed,
                         shared.line_log);
        return true;
    });
    // Whether a relation counts is settled each time that it is opened.
    for (const Oid index : pg::each<Oid>(indexes)) {
        table_close(table_open(IndexGetRelation(index, false), NoLock), NoLock);
    }
}

}  // namespace braid::write
