#pragma once

#include "braid/pg/change_compat.hpp"

namespace braid::pg {

// table_multi_insert(), allowed in a parallel worker too. The caller has opened every relation that the call will
// touch, TOAST tables of the target and of out-of-line values included. docs/internals/safety.md has the argument.
void multi_insert(Relation table, std::span<TupleTableSlot*> slots, CommandId command, int options,
                  BufferAccessStrategy ring);
// The same for the first half of an insert with ON CONFLICT.
void insert_speculatively(Relation table, TupleTableSlot* slot, CommandId command, uint32 token);

// The same for toasting alone. Returns the row, or a smaller copy.
HeapTuple toast_row(Relation table, HeapTuple row, int options);

// These two are allowed in parallel mode, and wait for other transactions. The row's combo command id exists, and no
// other writer has the row in hand.
TM_Result update_row(Relation table, ItemPointer place, TupleTableSlot* row, const EState* estate,
                     TM_FailureData* failure, NewEntries* entries);
TM_Result delete_row(Relation table, ItemPointer place, const EState* estate, bool is_moving, TM_FailureData* failure);

// For a server function that opens nothing and runs no user code.
void call_as_if_leader(void (*call)());

}  // namespace braid::pg
