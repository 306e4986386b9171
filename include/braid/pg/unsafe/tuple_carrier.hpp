#pragma once

#include "braid/pg/server.hpp"

namespace braid::pg {

// Just enough of a slot to carry a finished heap tuple into the heap's insert routines. The server's own slots would
// copy a tuple that they do not own.
//
// heapam_tuple_insert() and heap_multi_insert() only call ExecFetchSlotHeapTuple(), which uses the two operations
// below, and then set tts_tid and tts_tableOid. A carrier must not be given to any other function.
struct TupleCarrier {
    TupleTableSlot slot;
    HeapTupleData tuple;

    // For zeroed memory.
    void init() {
        static constexpr TupleTableSlotOps kOperations = [] {
            TupleTableSlotOps operations{};
            operations.materialize = [](TupleTableSlot* /*slot*/) {};
            operations.get_heap_tuple = [](TupleTableSlot* self) {
                return &reinterpret_cast<TupleCarrier*>(self)->tuple;
            };
            return operations;
        }();
        slot.type = T_TupleTableSlot;
        const_cast<const TupleTableSlotOps*&>(slot.tts_ops) = &kOperations;
    }
};

}  // namespace braid::pg
