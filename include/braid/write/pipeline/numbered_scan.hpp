#pragma once

#include "braid/write/pipeline/row_numbers.hpp"
#include "braid/write/pipeline/row_source.hpp"
#include "braid/write/pipeline/writer.hpp"
#include "braid/write/shared/chunk_ring.hpp"

namespace braid::write {

// A scan of a whole table whose rows each take a value from a sequence, as a partial source. The leader runs ahead to
// count the rows of each stretch of blocks, and every writer runs stock's plan on some of those stretches.
class NumberedScan final : public RowSource {
public:
    // The column that the plan numbers, if it is of that kind.
    static AttrNumber numbered_column_of(const PlannedStmt* statement, const Plan* source);

    NumberedScan(PlanState* plan, AttrNumber column, ChunkRing* ring);

    void read_share(Producer* producer) override;
    [[nodiscard]] bool is_fed_by_leader() const override { return true; }

private:
    std::optional<Chunk> next_chunk(Writer* writer);
    void cut_chunk();

    SeqScanState* scan_;
    ChunkRing* ring_;
    RowNumbers numbers_;
    TableScanDesc counting_scan_ = nullptr;  // in the leader
    HeapTuple uncounted_row_ = nullptr;
};

}  // namespace braid::write
