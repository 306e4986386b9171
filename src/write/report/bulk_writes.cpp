#include "braid/write/report/bulk_writes.hpp"

#include "braid/pg/catalog.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/settings.hpp"
#include "braid/write/report/fallback_notice.hpp"
#include "braid/write/report/last_write.hpp"
#include "braid/write/report/recent_writes.hpp"
#include "braid/write/report/write_stats.hpp"

namespace braid::write {
namespace {

const char* reason_for_no_workers(Command command, const WriteReport& report) {
    switch (report.why_one_writer) {
        case WhyOneWriter::Settings:
            return "the session allows one writer, so the leader wrote alone. Raise braid.max_writers, or set it to 0 "
                   "and "
                   "raise max_parallel_workers_per_gather.";
        case WhyOneWriter::TemporaryTable:
            return command == Command::Refresh
                       ? "CONCURRENTLY fills a temporary table, so the leader wrote alone. Leave that word out."
                       : "the table is temporary, so the leader wrote alone. Use an UNLOGGED table.";
        case WhyOneWriter::SharedMemory:
            return "shared memory is nearly used up, so the leader wrote alone. Enlarge /dev/shm.";
        case WhyOneWriter::HasMore:
            break;
    }
    if (report.wanted_workers && report.writers_launched == 1) {
        return "no worker could be started, so the leader wrote alone. Raise max_parallel_workers and "
               "max_worker_processes, or look for the workers' error in the server's log.";
    }
    return nullptr;
}

}  // namespace

const char* name_of(Command command) {
    constexpr std::array kNames{
        "INSERT", "COPY", "UPDATE", "DELETE", "MERGE", "CREATE TABLE AS", "REFRESH MATERIALIZED VIEW"};
    return kNames[static_cast<size_t>(command)];
}

void record_bulk_write(Command command, Oid target, TimestampTz started_at, uint64 rows, const WriteReport& report,
                       const char* other_reason) {
    List* reasons = report.fallback_reasons;
    other_reason = other_reason != nullptr ? other_reason : reason_for_no_workers(command, report);
    if (!settings::enable_write) {
        reasons = pg::list_of({kTurnedOff});
    } else if (reasons == NIL ? other_reason != nullptr : !report.has_announced_fallback) {
        reasons = reasons != NIL ? reasons : pg::list_of({other_reason});
        if (settings::fallback_scope() == settings::FallbackScope::All) {
            announce_fallback(target, reasons);
        }
    }
    const BulkWrite write{command, target, started_at, rows, report.worker_rows(), report.writers(rows), reasons};
    add_to_recent_writes(write);
    add_to_write_stats(write);
}

}  // namespace braid::write
