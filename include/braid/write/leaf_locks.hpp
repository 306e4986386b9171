#pragma once

#include "braid/write/shared_load.hpp"

namespace braid::write {

// The leader locks a leaf before anyone writes it, and keeps the lock until the transaction ends.
//
// Taking it later, before the worker exits, would not do. A concurrent index build waits for the virtual transactions
// that hold the lock at one instant. If that is only a worker, the build resumes when the worker exits, and misses
// the rows that are still uncommitted.
class LeafLocks {
public:
    enum Lock : uint32 { kHeap = 1, kToast = 2 };
    static constexpr size_t kRequestsPerLeaf = 2;

    LeafLocks(SharedLoad* load, bool is_leader) : load_(load), is_leader_(is_leader), memory_(CurrentMemoryContext) {}

    // Asks ahead of need, so that the writer seldom has to wait.
    void request(LaneId lane, Lock lock);
    // Returns false when the leaf has changed since the survey and is no longer fit for writers.
    bool await(LaneId lane, Lock lock);

    // The leader calls this between rows and before every sleep.
    void serve() {
        if (is_leader_ && pg_atomic_read_u32(&load_->lock_request_count) != served_) {
            serve_requests();
        }
    }

    // For the leader, at the end of the load.
    void release_indexes();

private:
    static constexpr uint32 kUnfit = 4;

    void serve_requests();
    void grant(SharedLeaf& leaf);
    bool admit(Relation table, SharedLeaf& leaf);

    SharedLoad* load_;
    bool is_leader_;
    MemoryContext memory_;
    uint32 served_ = 0;
    List* locked_indexes_ = NIL;
};

// A TOAST table with its indexes, held open.
struct OpenToast {
    Relation table = nullptr;
    Relation* indexes = nullptr;
    int index_count = 0;

    void open(Oid oid, LOCKMODE mode) {
        table = table_open(oid, mode);
        toast_open_indexes(table, mode, &indexes, &index_count);
    }

    void close(LOCKMODE mode) const {
        toast_close_indexes(indexes, index_count, mode);
        table_close(table, mode);
    }
};

}  // namespace braid::write
