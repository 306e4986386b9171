#pragma once

#include "braid/pg/server.hpp"

namespace braid::pg {

// The rows that workers have inserted into one table, in shared memory. A worker would report them as committed when
// it exits, whatever becomes of the transaction, so the leader counts them as its own.
class InsertCount {
public:
    InsertCount() { pg_atomic_init_u64(&rows_, 0); }

    // In the leader, before any worker writes the table.
    void prepare(Relation table) {
        pgstat_count_heap_insert(table, 0);
        leaders_entry_ = table->pgstat_info;
    }

    // In any process, before it closes the table.
    void hand_over(Relation table) {
        if (IsParallelWorker() && table->pgstat_info != nullptr && table->pgstat_info->trans != nullptr) {
            pg_atomic_fetch_add_u64(&rows_, std::exchange(table->pgstat_info->trans->tuples_inserted, 0));
        }
    }

    // Opens nothing, so it may run while the transaction aborts.
    void count_in_leader() {
        if (leaders_entry_ != nullptr && leaders_entry_->trans != nullptr) {
            leaders_entry_->trans->tuples_inserted += static_cast<PgStat_Counter>(pg_atomic_exchange_u64(&rows_, 0));
        }
    }

private:
    pg_atomic_uint64 rows_{};
    PgStat_TableStatus* leaders_entry_ = nullptr;  // in its private memory, until the transaction ends
};

}  // namespace braid::pg
