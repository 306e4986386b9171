#include "braid/write/statement/write_explain.hpp"

#include "braid/pg/catalog.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/settings.hpp"

namespace braid::write {
namespace {

constexpr size_t kMostHotPartitions = 5;

void explain_count(const char* label, uint64 count, ExplainState* output) {
    ExplainPropertyUInteger(label, nullptr, count, output);
}

void explain_reasons(List* reasons, ExplainState* output) {
    if (output->format != EXPLAIN_FORMAT_TEXT) {
        ExplainPropertyList("Fallback Reasons", reasons, output);
        return;
    }
    for (const char* reason : pg::each<const char*>(reasons)) {
        ExplainPropertyText("Fallback Reason", reason, output);
    }
}

// The largest of the partitions that took several writers.
void explain_hot_partitions(const WriteReport& report, ExplainState* output) {
    std::span<PartitionReport> hot = pg::make_array<PartitionReport>(report.partitions.size());
    const auto is_shared = [](const PartitionReport& partition) { return std::popcount(partition.writers) > 1; };
    hot = {hot.begin(), std::ranges::copy_if(report.partitions, hot.begin(), is_shared).out};
    std::ranges::sort(hot, std::greater{}, &PartitionReport::rows);

    ExplainOpenGroup("Hot Partitions", "Hot Partitions", false, output);
    for (const PartitionReport& partition : hot.first(std::min(hot.size(), kMostHotPartitions))) {
        const char* name = pg::relation_name(partition.oid);
        const int writers = std::popcount(partition.writers);
        if (output->format == EXPLAIN_FORMAT_TEXT) {
            ExplainPropertyText("Hot Partition",
                                psprintf("%s  rows=" UINT64_FORMAT " writers=%d", name, partition.rows, writers),
                                output);
            continue;
        }
        ExplainOpenGroup("Hot Partition", nullptr, true, output);
        ExplainPropertyText("Partition", name, output);
        explain_count("Rows", partition.rows, output);
        explain_count("Writers", writers, output);
        ExplainCloseGroup("Hot Partition", nullptr, true, output);
    }
    ExplainCloseGroup("Hot Partitions", "Hot Partitions", false, output);
}

void explain_worker_usage(const WriteReport& report, ExplainState* output) {
    const BufferUsage& buffers = report.worker_buffers;
    const WalUsage& wal = report.worker_wal;
    if (output->format != EXPLAIN_FORMAT_TEXT) {
        explain_count("Worker Shared Hit Blocks", buffers.shared_blks_hit, output);
        explain_count("Worker Shared Read Blocks", buffers.shared_blks_read, output);
        explain_count("Worker Shared Dirtied Blocks", buffers.shared_blks_dirtied, output);
        explain_count("Worker Shared Written Blocks", buffers.shared_blks_written, output);
        explain_count("Worker WAL Records", wal.wal_records, output);
        explain_count("Worker WAL FPI", wal.wal_fpi, output);
        explain_count("Worker WAL Bytes", wal.wal_bytes, output);
    } else if (report.writers_launched > 1) {
        ExplainPropertyText(
            "Worker Buffers",
            psprintf("shared hit=" INT64_FORMAT " read=" INT64_FORMAT " dirtied=" INT64_FORMAT " written=" INT64_FORMAT,
                     buffers.shared_blks_hit, buffers.shared_blks_read, buffers.shared_blks_dirtied,
                     buffers.shared_blks_written),
            output);
        ExplainPropertyText("Worker WAL",
                            psprintf("records=" INT64_FORMAT " fpi=" INT64_FORMAT " bytes=" UINT64_FORMAT,
                                     wal.wal_records, wal.wal_fpi, wal.wal_bytes),
                            output);
    }
}

void explain_run(const WriteReport& report, ExplainState* output) {
    List* rows = NIL;
    for (const uint64 count : std::span(report.rows_per_writer).first(report.writers_launched)) {
        rows = lappend(rows, psprintf(UINT64_FORMAT, count));
    }
    explain_count("Writers Launched", report.writers_launched, output);
    ExplainPropertyList("Rows per Writer", rows, output);
    explain_hot_partitions(report, output);
    explain_count("Rounds", report.rounds, output);
    explain_count("Rebalances", report.rebalances, output);
    explain_count("Back-pressure Waits", report.waits, output);
    explain_count("Peak Buffered Bytes", report.peak_buffered_bytes, output);
    explain_worker_usage(report, output);
}

}  // namespace

void explain_write(SourceKind source, List* fallback_reasons, const WriteReport& report, ExplainState* output) {
    ExplainPropertyText("Source", source == SourceKind::Partial ? "partial" : "serial", output);
    ExplainPropertyText("Routing", GetConfigOption("braid.write_routing", false, false), output);
    explain_count("Writers Planned", fallback_reasons != NIL ? 1 : settings::writers(), output);
    explain_reasons(fallback_reasons, output);
    if (output->analyze) {
        explain_run(report, output);
    }
}

}  // namespace braid::write
