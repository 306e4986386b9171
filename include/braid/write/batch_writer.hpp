#pragma once

#include "braid/buffer/flat_row.hpp"
#include "braid/write/sorted_indexes.hpp"

namespace braid::write {

// Does for a batch what the server's INSERT does for each row after routing it: converts, computes generated
// columns, checks constraints, inserts, and updates the indexes.
class BatchWriter {
public:
    BatchWriter(SharedLoad* load, OpenLeaves* leaves, SortedIndexes* sorted_indexes, ResultRelInfo* target,
                EState* estate);

    // The rows are in the target's layout. They are inserted where they lie, which overwrites their headers.
    // Returns how many were stored.
    uint32 write(OpenLeaf* leaf, buffer::Segment* batch);
    void close();

private:
    // Just enough of a slot to carry a finished tuple into table_multi_insert() without a copy.
    struct Carrier {
        TupleTableSlot slot;
        HeapTupleData tuple;
        buffer::RowTag tag;
        RowOutcome outcome;
    };

    static const TupleTableSlotOps kCarrierOps;

    void check_row(OpenLeaf* leaf, HeapTuple row);
    void flush(OpenLeaf* leaf);
    void insert_into_heap(OpenLeaf* leaf);
    void insert_one_by_one(OpenLeaf* leaf);
    List* open_toast_sources(OpenLeaf* leaf);
    void index_stored_rows(OpenLeaf* leaf);
    void insert_into_indexes(OpenLeaf* leaf);

    SharedLoad* load_;
    OpenLeaves* leaves_;
    SortedIndexes* sorted_indexes_;
    EState* estate_;
    MemoryContext scratch_;  // reset after each flush
    TupleTableSlot* target_slot_;
    std::span<Carrier> carriers_;
    std::span<TupleTableSlot*> carrier_slots_;
    size_t rows_ = 0;
    size_t bytes_ = 0;
    uint32 stored_ = 0;
    bool may_toast_ = false;
};

}  // namespace braid::write
