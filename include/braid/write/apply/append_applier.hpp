#pragma once

#include "braid/buffer/flat_row.hpp"
#include "braid/pg/unsafe/tuple_carrier.hpp"
#include "braid/write/apply/key_checks.hpp"
#include "braid/write/apply/sorted_index_runs.hpp"
#include "braid/write/apply/write_guards.hpp"
#include "braid/write/pipeline/row_applier.hpp"
#include "braid/write/shared/shared_parts.hpp"

namespace braid::write {

// Does for a batch what ExecInsert() does for each row after routing it: converts it, fires BEFORE triggers,
// computes generated columns, checks policies and constraints, inserts, and updates the indexes. It leaves out the
// steps that the WritePlan gives to the leader.
class AppendApplier : public RowApplier {
public:
    AppendApplier(const SharedParts& shared, WriterId writer, LeafLocks* locks, ResultRelInfo* root, EState* estate);

    bool open(LaneId lane) override;
    uint32 apply(LaneId lane, buffer::Segment* batch) override;
    void after_leaving(LaneId lane) override;
    void finish_round() override;
    void close() override;

    void check_keys_with(KeyChecks* checks) { key_checks_ = checks; }

protected:
    struct Row {
        pg::TupleCarrier carrier;
        buffer::RowTag tag;
        RowOutcome outcome;
    };

    // Stores checked rows with their index entries, and sets the outcome of each.
    virtual void store(OpenLeaf* leaf, std::span<Row> rows);
    // Toasts rows, puts them in the heap, and sets their places.
    virtual void put_in_heap(OpenLeaf* leaf, std::span<Row> rows);

    // The steps before and after putting rows on pages without the heap's own routine.
    std::span<HeapTuple> prepare_for_heap(const OpenLeaf* leaf, std::span<Row> rows);
    static void note_places(std::span<const HeapTuple> stored, std::span<Row> rows);

    EState* estate_;
    const WriteTarget& target_;
    OpenLeaves leaves_;
    SortedIndexRuns sorted_runs_;
    WriteGuards guards_;
    bool may_toast_ = false;  // the rows that are being stored

private:
    bool prepare_row(OpenLeaf* leaf, HeapTuple row);
    void check_row(OpenLeaf* leaf, TupleTableSlot* row);
    uint32 flush(OpenLeaf* leaf);
    void check_keys(OpenLeaf* leaf, std::span<Row> rows);
    void index_stored_rows(OpenLeaf* leaf, std::span<Row> rows);
    void index_row_by_row(OpenLeaf* leaf, std::span<Row> rows);

    KeyChecks* key_checks_ = nullptr;
    LineLog* lines_;
    std::span<RowOutcome> outcomes_;  // empty unless the leader has steps to take after the rows
    MemoryContext scratch_;           // reset after each flush
    TupleTableSlot* target_slot_;
    std::span<Row> rows_;
    std::span<TupleTableSlot*> carriers_;  // of rows_
    size_t row_count_ = 0;
    size_t bytes_ = 0;
};

}  // namespace braid::write
