#pragma once

#include "braid/write/report/write_report.hpp"

namespace braid::write {

// Counts by leaf the rows that ModifyTable inserts itself.
class StockRowCounts {
public:
    void before_passing(ModifyTableState* parent, TupleTableSlot* row);
    // Call this before the source moves on.
    void after_passing(ModifyTableState* parent);
    void count(Oid leaf);
    void add_to(WriteReport* report) const;

private:
    TupleTableSlot* row_ = nullptr;
    uint64 processed_before_ = 0;
    std::span<PartitionReport> runs_;
    size_t run_count_ = 0;
};

}  // namespace braid::write
