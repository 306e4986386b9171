#include "braid/write/statement/bulk_threshold.hpp"

#include "braid/buffer/flat_row.hpp"
#include "braid/write/report/bulk_writes.hpp"

namespace braid::write {
namespace {

constexpr uint64 kMoreRowsPerPartition = 16;

// Weighing every row would slow small statements.
constexpr uint64 kBytesBeforeBulk = 2 * 1024 * 1024;
constexpr uint64 kRowsPerWeighing = 64;

uint64 partitions_of(Relation target) {
    return target->rd_rel->relkind == RELKIND_PARTITIONED_TABLE ? RelationGetPartitionDesc(target, true)->nparts : 0;
}

}  // namespace

BulkThreshold::Size BulkThreshold::add(const ModifyTableState* write, TupleTableSlot* row) {
    if (rows_ == kBulkRows) {
        most_rows_ = kBulkRows + kMoreRowsPerPartition * partitions_of(write->rootResultRelInfo->ri_RelationDesc);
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

}  // namespace braid::write
