#include "braid/write/strays.hpp"

#include "braid/buffer/flat_row.hpp"

namespace braid::write {

Strays::Strays(SharedLoad* load, WriterId writer, TupleDesc target)
    : store_(writer == policy::kLeader ? sts_initialize(load->strays(), load->spec.writers, writer, 0,
                                                        SHARED_TUPLESTORE_SINGLE_PASS, &load->files, "strays")
                                       : sts_attach(load->strays(), writer, &load->files)),
      target_(target) {}

void Strays::add(buffer::Segment* batch) {
    buffer::for_each_row(batch, [&](HeapTupleData row) {
        // A row too large to buffer can still point into this process's memory.
        HeapTuple whole = HeapTupleHasExternal(&row) ? toast_flatten_tuple(&row, target_) : &row;
        MinimalTuple stored = pg::minimal_tuple_from(whole);
        sts_puttuple(store_, nullptr, stored);
        pfree(stored);
        if (whole != &row) {
            heap_freetuple(whole);
        }
    });
}

void Strays::end_adding() { sts_end_write(store_); }

void Strays::begin_reading() { sts_begin_parallel_scan(store_); }

MinimalTuple Strays::next() {
    MinimalTuple row = sts_parallel_scan_next(store_, nullptr);
    if (row == nullptr) {
        sts_end_parallel_scan(store_);
    }
    return row;
}

}  // namespace braid::write
