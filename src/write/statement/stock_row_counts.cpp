// ModifyTable stamps the slot that it inserts with the leaf's OID. Reading that back costs far less than routing each
// row a second time, which a small statement would feel.

#include "braid/write/statement/stock_row_counts.hpp"

#include "braid/pg/memory.hpp"

namespace braid::write {
namespace {

constexpr size_t kFirstCapacity = 128;

// ModifyTable copies a row of another slot type into a slot of its own.
TupleTableSlot* inserted_slot(const ModifyTableState* parent, TupleTableSlot* row) {
    TupleTableSlot* own = parent->resultRelInfo->ri_newTupleSlot;
    return own != nullptr && own->tts_ops != row->tts_ops ? own : row;
}

}  // namespace

void StockRowCounts::before_passing(ModifyTableState* parent, TupleTableSlot* row) {
    row_ = row;
    processed_before_ = parent->ps.state->es_processed;
    inserted_slot(parent, row)->tts_tableOid = InvalidOid;
}

void StockRowCounts::after_passing(ModifyTableState* parent) {
    TupleTableSlot* row = std::exchange(row_, nullptr);
    EState* estate = parent->ps.state;
    if (row == nullptr || estate->es_processed == processed_before_) {
        return;
    }
    TupleTableSlot* inserted = inserted_slot(parent, row);
    Oid leaf = inserted->tts_tableOid;
    if (!OidIsValid(leaf) && parent->mt_partition_tuple_routing != nullptr) {
        // The leaf has another layout, so a converted copy got the stamp.
        leaf = RelationGetRelid(
            ExecFindPartition(parent, parent->rootResultRelInfo, parent->mt_partition_tuple_routing, inserted, estate)
                ->ri_RelationDesc);
    }
    count(leaf);
}

void StockRowCounts::count(Oid leaf) {
    if (run_count_ > 0 && runs_[run_count_ - 1].oid == leaf) {
        ++runs_[run_count_ - 1].rows;
        return;
    }
    if (run_count_ == runs_.size()) {
        const std::span<PartitionReport> merged = merge_by_partition(runs_);
        const std::span<PartitionReport> old = runs_;
        runs_ = pg::make_array<PartitionReport>(kFirstCapacity + 4 * merged.size());
        run_count_ = std::ranges::copy(merged, runs_.begin()).out - runs_.begin();
        if (!old.empty()) {
            pfree(old.data());
        }
    }
    runs_[run_count_++] = {leaf, 1, policy::only(policy::kLeader)};
}

void StockRowCounts::add_to(WriteReport* report) const {
    report->merge_partitions(runs_.first(run_count_));
    for (const PartitionReport& run : runs_.first(run_count_)) {
        report->rows_per_writer[policy::kLeader] += run.rows;
    }
}

}  // namespace braid::write
