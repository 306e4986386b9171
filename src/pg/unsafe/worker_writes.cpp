// The server refuses inserts where ParallelWorkerNumber is set. This file hides that number for the length of one
// call of the table. Other guards read it too, so nothing else may run meanwhile, and every way out restores it.

#include "braid/pg/unsafe/worker_writes.hpp"

#include "braid/pg/compat.hpp"
#include "braid/pg/unsafe/parallel_mode.hpp"

// This follows PQcommMethods in libpq/libpq.h, which needs the headers of GSSAPI and OpenSSL.
struct MessageMethods {
    void (*reset)();
    int (*flush)();
    int (*flush_if_writable)();
    bool (*is_send_pending)();
    int (*put)(char type, const char* message, size_t length);
    void (*put_without_blocking)(char type, const char* message, size_t length);
};
extern "C" PGDLLIMPORT const MessageMethods* PqCommMethods;  // NOLINT(readability-identifier-naming)

namespace braid::pg {
namespace {

int true_worker_number = -1;

// A warning or a FATAL is sent from inside the call, and from 16 on the server asserts that a worker sends it.
void unmask_for_messages() {
    static const MessageMethods* const own = PqCommMethods;
    static MessageMethods unmasking = *own;
    unmasking.put = [](char type, const char* message, size_t length) {
        const int number = std::exchange(ParallelWorkerNumber, true_worker_number);
        const int result = own->put(type, message, length);
        ParallelWorkerNumber = number;
        return result;
    };
    PqCommMethods = &unmasking;
}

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
        unmask_for_messages();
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

// The guards on updates and deletes ask for parallel mode. Toasting, and deleting toasted values, ask for the number.
template <typename Change>
TM_Result with_guards_lifted(Change change) {
    TM_Result result = TM_Ok;
    outside_parallel_mode([&] { as_if_leader([&] { result = change(); }); });
    return result;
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

TM_Result update_row(Relation table, ItemPointer place, TupleTableSlot* row, const EState* estate,
                     TM_FailureData* failure, NewEntries* entries) {
    return with_guards_lifted([&] { return update_in_table(table, place, row, estate, failure, entries); });
}

TM_Result delete_row(Relation table, ItemPointer place, const EState* estate, bool is_moving, TM_FailureData* failure) {
    return with_guards_lifted([&] {
        return table_tuple_delete(table, place, estate->es_output_cid, estate->es_snapshot, InvalidSnapshot, true,
                                  failure, is_moving);
    });
}

void insert_speculatively(Relation table, TupleTableSlot* slot, CommandId command, uint32 token) {
    as_if_leader([&] { table_tuple_insert_speculative(table, slot, command, 0, nullptr, token); });
}

}  // namespace braid::pg
