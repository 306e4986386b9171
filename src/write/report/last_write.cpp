#include "braid/write/report/last_write.hpp"

#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/result_rows.hpp"
#include "braid/pg/subtransaction.hpp"
#include "braid/settings.hpp"

namespace braid::write {
namespace {

struct LastWrite {
    uint64 rows;
    uint64 worker_rows;
    int writers;
    bool disabled;
    List* fallback_reasons;
    std::span<PartitionReport> partitions;
};

MemoryContext last_write_memory = nullptr;
std::optional<LastWrite> last_write;

LastWrite copy_of(uint64 rows, const WriteReport& report) {
    const std::span<PartitionReport> partitions = pg::make_array<PartitionReport>(report.partitions.size());
    std::ranges::copy(report.partitions, partitions.begin());
    return {rows,      report.worker_rows(), report.writers(rows), false, pg::copy_strings(report.fallback_reasons),
            partitions};
}

}  // namespace

void remember_last_write(uint64 rows, const WriteReport* report) {
    if (pg::inside_trigger()) {
        return;
    }
    last_write = LastWrite{rows, 0, 1, !settings::enable_write, NIL, {}};
    if (report == nullptr) {
        return;
    }
    if (last_write_memory == nullptr) {
        last_write_memory = AllocSetContextCreate(TopMemoryContext, "braid last write", ALLOCSET_SMALL_SIZES);
    }
    MemoryContextReset(last_write_memory);
    last_write = pg::in_context(last_write_memory, [&] { return copy_of(rows, *report); });
}

BRAID_SQL_FUNCTION(braid_last_write) {
    pg::ResultRows rows(fcinfo);
    if (last_write) {
        const List* reasons = last_write->disabled ? pg::list_of({kTurnedOff}) : last_write->fallback_reasons;
        rows.add({UInt64GetDatum(last_write->rows), UInt64GetDatum(last_write->worker_rows),
                  Int32GetDatum(last_write->writers), pg::text_array(reasons)});
    }
    return 0;
}

BRAID_SQL_FUNCTION(braid_last_write_partitions) {
    pg::ResultRows rows(fcinfo);
    for (const PartitionReport& partition : last_write.value_or(LastWrite{}).partitions) {
        rows.add({ObjectIdGetDatum(partition.oid), UInt64GetDatum(partition.rows),
                  Int32GetDatum(std::popcount(partition.writers))});
    }
    return 0;
}

}  // namespace braid::write
