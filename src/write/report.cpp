#include "braid/write/report.hpp"

#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/result_rows.hpp"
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

bool inside_trigger() {
    LOCAL_FCINFO(call, 0);
    InitFunctionCallInfoData(*call, nullptr, 0, InvalidOid, nullptr, nullptr);
    return DatumGetInt32(pg_trigger_depth(call)) > 0;
}

LastWrite copy_of(uint64 rows, const Report& report) {
    LastWrite copy{
        rows, report.worker_rows(), 0, false, NIL, pg::make_array<PartitionReport>(report.partitions.size())};
    const auto workers_that_wrote =
        std::count_if(report.rows_per_writer.begin() + 1, report.rows_per_writer.end(), [](uint64 n) { return n > 0; });
    copy.writers = static_cast<int>(workers_that_wrote) + (rows > copy.worker_rows || rows == 0 ? 1 : 0);
    std::ranges::copy(report.partitions, copy.partitions.begin());
    for (const char* reason : pg::each<const char*>(report.fallback_reasons)) {
        copy.fallback_reasons = lappend(copy.fallback_reasons, cstring_to_text(reason));
    }
    return copy;
}

Datum text_array(const List* texts) {
    ArrayBuildState* array = initArrayResult(TEXTOID, CurrentMemoryContext, false);
    for (const text* member : pg::each<const text*>(texts)) {
        accumArrayResult(array, PointerGetDatum(member), false, TEXTOID, CurrentMemoryContext);
    }
    return makeArrayResult(array, CurrentMemoryContext);
}

}  // namespace

uint64 Report::worker_rows() const {
    return std::accumulate(rows_per_writer.begin() + 1, rows_per_writer.end(), uint64{0});
}

std::span<PartitionReport> merge_by_partition(std::span<PartitionReport> reports) {
    std::ranges::sort(reports, {}, &PartitionReport::oid);
    size_t count = 0;
    for (const PartitionReport report : reports) {
        if (count > 0 && reports[count - 1].oid == report.oid) {
            reports[count - 1].rows += report.rows;
            reports[count - 1].writers |= report.writers;
        } else if (report.rows > 0) {
            reports[count++] = report;
        }
    }
    return reports.first(count);
}

void Report::merge_partitions(std::span<const PartitionReport> more) {
    const std::span<PartitionReport> all = pg::make_array<PartitionReport>(partitions.size() + more.size());
    std::ranges::copy(more, std::ranges::copy(partitions, all.begin()).out);
    if (partitions.data() != nullptr) {
        pfree(partitions.data());
    }
    partitions = merge_by_partition(all);
}

void remember_last_write(uint64 rows, const Report* report) {
    if (inside_trigger()) {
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
        const List* reasons = last_write->disabled
                                  ? pg::list_of({cstring_to_text("braid.enable_write is off. Turn it on.")})
                                  : last_write->fallback_reasons;
        rows.add({UInt64GetDatum(last_write->rows), UInt64GetDatum(last_write->worker_rows),
                  Int32GetDatum(last_write->writers), text_array(reasons)});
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
