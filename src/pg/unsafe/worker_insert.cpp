// The server refuses inserts where ParallelWorkerNumber is set. This file hides that number for the length of one
// table insert. Other guards read it too, so nothing else may run meanwhile, and every way out restores it.

#include "braid/pg/unsafe/worker_insert.hpp"

#include "braid/pg/compat.hpp"

namespace braid::pg {
namespace {

int true_worker_number = -1;

// FATAL bypasses PG_FINALLY. This callback runs before the abort releases anything.
void unmask_at_abort(XactEvent event, void* /*argument*/) {
    if (event == XACT_EVENT_PARALLEL_ABORT) {
        ParallelWorkerNumber = true_worker_number;
    }
}

template <typename Insert>
void as_if_leader(Insert insert) {
    if (!IsParallelWorker()) {
        insert();
        return;
    }
    if (true_worker_number < 0) {
        true_worker_number = ParallelWorkerNumber;
        RegisterXactCallback(unmask_at_abort, nullptr);
    }
    PG_TRY();
    {
        ParallelWorkerNumber = -1;
        insert();
    }
    PG_FINALLY();
    { ParallelWorkerNumber = true_worker_number; }
    PG_END_TRY();
}

}  // namespace

void call_as_if_leader(void (*call)()) { as_if_leader(call); }

void multi_insert(Relation table, std::span<TupleTableSlot*> slots, CommandId command, int options,
                  BufferAccessStrategy ring) {
    // A state that lived longer would keep a pin for each leaf, and on 16 and later set ever more pages aside.
    BulkInsertStateData state = bulk_insert_state(ring);
    as_if_leader([&] {
        table_multi_insert(table, slots.data(), slots.size(), command, options, ring != nullptr ? &state : nullptr);
    });
    ReleaseBulkInsertStatePin(&state);
}

HeapTuple toast_row(Relation table, HeapTuple row, int options) {
    as_if_leader([&] { row = heap_toast_insert_or_update(table, row, nullptr, options); });
    return row;
}

void insert_speculatively(Relation table, TupleTableSlot* slot, CommandId command, uint32 token) {
    as_if_leader([&] { table_tuple_insert_speculative(table, slot, command, 0, nullptr, token); });
}

}  // namespace braid::pg
