#pragma once

#include "braid/pg/server.hpp"

namespace braid::pg {

// Changing a row that this transaction has stored takes a combo command id, which stands for the two commands. Each
// process numbers those for itself, and workers get a copy of the leader's. So before they start, this makes every one
// that a change under `changing` can need, for rows from the commands before `first_unseen`.
inline void make_combo_ids(CommandId first_unseen, CommandId changing) {
    HeapTupleHeaderData row{};
    HeapTupleHeaderSetXmin(&row, GetCurrentTransactionId());
    for (CommandId storing = FirstCommandId; storing < first_unseen; ++storing) {
        HeapTupleHeaderSetCmin(&row, storing);
        CommandId stamp = changing;
        bool is_combo = false;
        HeapTupleHeaderAdjustCmax(&row, &stamp, &is_combo);
    }
}

inline size_t count_combo_ids() { return EstimateComboCIDStateSpace() / (2 * sizeof(CommandId)); }

// The test in HeapTupleHeaderAdjustCmax().
inline bool needs_combo_id(const HeapTupleHeaderData* row) {
    return !HeapTupleHeaderXminCommitted(row) && TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetRawXmin(row));
}

}  // namespace braid::pg
