#include "braid/write/statement/bulk_threshold.hpp"

#include "braid/buffer/flat_row.hpp"
#include "braid/pg/routing.hpp"
#include "braid/settings.hpp"
#include "braid/write/plan/worker_cost.hpp"
#include "braid/write/report/bulk_writes.hpp"

namespace braid::write {
namespace {

constexpr uint64 kMoreRowsPerPartition = 16;

// Weighing every row would slow small statements.
constexpr uint64 kBytesBeforeBulk = 2 * 1024 * 1024;
constexpr uint64 kRowsPerWeighing = 64;

constexpr uint64 kRowsPerLookAtClock = 32;

constexpr size_t kLeastBulkInput = 1024 * 1024;

// A rough guess at stock's time, from the start of the input.
double microseconds_per_byte(const CopyFromStateData* parser, std::string_view input) {
    constexpr double kPerByte = 0.006;
    constexpr double kPerRow = 0.2;
    constexpr double kPerIndex = 0.7;
    constexpr double kForTriggers = 2;
    const std::string_view sample = input.substr(0, 16 * 1024);
    const double rows = parser->opts.binary ? static_cast<double>(sample.size()) / 100
                                            : static_cast<double>(std::ranges::count(sample, '\n'));
    const double per_row = kPerRow + kPerIndex * list_length(RelationGetIndexList(parser->rel)) +
                           (parser->rel->trigdesc != nullptr ? kForTriggers : 0);
    return kPerByte + per_row * rows / static_cast<double>(sample.size());
}

}  // namespace

BulkThreshold::Size BulkThreshold::add(const ModifyTableState* write, TupleTableSlot* row) {
    if (rows_ == kBulkRows) {
        most_rows_ =
            kBulkRows + kMoreRowsPerPartition * pg::count_partitions(write->rootResultRelInfo->ri_RelationDesc);
    }
    if (++rows_ > std::max(most_rows_, kBulkRows)) {
        return Size::Many;
    }
    if (rows_ % kRowsPerWeighing == 0 && !TupIsNull(row) && bytes_ < kBytesBeforeBulk) {
        buffer::RowFormer scales(0);
        scales.measure(row, CurrentMemoryContext);
        bytes_ += kRowsPerWeighing * scales.weight();
    }
    return bytes_ >= kBytesBeforeBulk ? Size::Heavy : Size::Small;
}

bool Patience::has_run_out(size_t leaves) {
    if (rows_++ % kRowsPerLookAtClock != 0) {
        return false;
    }
    const TimestampTz now = GetCurrentTimestamp();
    started_at_ = started_at_ != 0 ? started_at_ : now;
    return static_cast<double>(now - started_at_) >= microseconds_worth_workers(leaves);
}

size_t least_bulk_input() { return settings::force ? 1 : kLeastBulkInput; }

bool read_ahead_until_bulk(const CopyFromStateData* parser, RawInput* input) {
    if (!input->buffer_at_least(least_bulk_input())) {
        return false;
    }
    // A fallback is reported by the size alone, which a user can foresee.
    if (settings::force || !parallel_leader_participation || settings::on_fallback() != settings::OnFallback::Silent) {
        return true;
    }
    const double bytes = microseconds_worth_workers(pg::count_partitions(parser->rel)) /
                         microseconds_per_byte(parser, input->buffered());
    return input->buffer_at_least(
        static_cast<size_t>(std::min(bytes, static_cast<double>(settings::write_mem_bytes()) / 4)));
}

}  // namespace braid::write
