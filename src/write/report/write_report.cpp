#include "braid/write/report/write_report.hpp"

#include "braid/pg/memory.hpp"

namespace braid::write {

uint64 WriteReport::worker_rows() const {
    return std::accumulate(rows_per_writer.begin() + 1, rows_per_writer.end(), uint64{0});
}

int WriteReport::writers(uint64 rows) const {
    const auto workers =
        std::count_if(rows_per_writer.begin() + 1, rows_per_writer.end(), [](uint64 n) { return n > 0; });
    return static_cast<int>(workers) + (rows > worker_rows() || rows == 0 ? 1 : 0);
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

void WriteReport::add(const WriteReport& part) {
    wanted_workers = wanted_workers || part.wanted_workers;
    why_one_writer = part.why_one_writer;
    merge_partitions(part.partitions);
    writers_launched = std::max(writers_launched, part.writers_launched);
    std::transform(rows_per_writer.begin(), rows_per_writer.end(), part.rows_per_writer.begin(),
                   rows_per_writer.begin(), std::plus{});
    rounds += part.rounds;
    rebalances += part.rebalances;
    waits += part.waits;
    peak_buffered_bytes = std::max(peak_buffered_bytes, part.peak_buffered_bytes);
    const BufferUsage no_buffers{};
    const WalUsage no_wal{};
    BufferUsageAccumDiff(&worker_buffers, &part.worker_buffers, &no_buffers);
    WalUsageAccumDiff(&worker_wal, &part.worker_wal, &no_wal);
}

void WriteReport::merge_partitions(std::span<const PartitionReport> more) {
    const std::span<PartitionReport> all = pg::make_array<PartitionReport>(partitions.size() + more.size());
    std::ranges::copy(more, std::ranges::copy(partitions, all.begin()).out);
    if (partitions.data() != nullptr) {
        pfree(partitions.data());
    }
    partitions = merge_by_partition(all);
}

}  // namespace braid::write
