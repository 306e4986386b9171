#pragma once

#include "braid/pg/change_compat.hpp"

namespace braid::pg {

// The rows that workers have written in one table, in shared memory. A worker would report them as committed when it
// exits, whatever becomes of the transaction, so the leader counts them as its own.
class RowCounts {
public:
    RowCounts() {
        for (pg_atomic_uint64& count : counts_) {
            pg_atomic_init_u64(&count, 0);
        }
    }

    // In the leader, before any worker writes the table.
    void prepare(Relation table) {
        pgstat_count_heap_insert(table, 0);
        leaders_entry_ = table->pgstat_info;
    }

    // In any process, before it closes the table.
    void hand_over(Relation table) {
        if (IsParallelWorker() && table->pgstat_info != nullptr && table->pgstat_info->trans != nullptr) {
            size_t next = 0;
            for (PgStat_Counter* own : row_counters(table->pgstat_info)) {
                pg_atomic_fetch_add_u64(&counts_[next++], std::exchange(*own, 0));
            }
        }
    }

    // Opens nothing, so it may run while the transaction aborts.
    void count_in_leader() {
        if (leaders_entry_ != nullptr && leaders_entry_->trans != nullptr) {
            size_t next = 0;
            for (PgStat_Counter* own : row_counters(leaders_entry_)) {
                *own += static_cast<PgStat_Counter>(pg_atomic_exchange_u64(&counts_[next++], 0));
            }
        }
    }

private:
    std::array<pg_atomic_uint64, std::tuple_size_v<decltype(row_counters(nullptr))>> counts_{};
    PgStat_TableStatus* leaders_entry_ = nullptr;  // in its private memory, until the transaction ends
};

}  // namespace braid::pg
