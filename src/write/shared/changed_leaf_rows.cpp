#include "braid/write/shared/changed_leaf_rows.hpp"

#include "braid/buffer/flat_row.hpp"

namespace braid::write {

ChangedLeafRows::ChangedLeafRows(Shared* shared, policy::WriterId writer, TupleDesc target)
    : store_(writer == policy::kLeader ? sts_initialize(shared->store(), static_cast<int>(shared->writers), writer, 0,
                                                        SHARED_TUPLESTORE_SINGLE_PASS, &shared->files, "changed")
                                       : sts_attach(shared->store(), writer, &shared->files)),
      target_(target) {}

void ChangedLeafRows::add(buffer::Segment* batch) {
    buffer::for_each_row(batch, [&](const HeapTupleData& row) { add(row); });
}

void ChangedLeafRows::add(HeapTupleData row) {
    // A row too large to buffer can still point into this process's memory.
    HeapTuple whole = HeapTupleHasExternal(&row) ? toast_flatten_tuple(&row, target_) : &row;
    MinimalTuple stored = pg::minimal_tuple_from(whole);
    sts_puttuple(store_, nullptr, stored);
    pfree(stored);
    if (whole != &row) {
        heap_freetuple(whole);
    }
}

void ChangedLeafRows::end_adding() { sts_end_write(store_); }

void ChangedLeafRows::begin_reading() {
    Assert(!IsInParallelMode());
    sts_begin_parallel_scan(store_);
}

MinimalTuple ChangedLeafRows::next() {
    MinimalTuple row = sts_parallel_scan_next(store_, nullptr);
    if (row == nullptr) {
        sts_end_parallel_scan(store_);
    }
    return row;
}

}  // namespace braid::write
