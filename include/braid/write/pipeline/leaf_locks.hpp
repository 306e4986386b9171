#pragma once

#include "braid/write/plan/code_graph.hpp"
#include "braid/write/shared/leaf_lock_requests.hpp"
#include "braid/write/shared/leaf_state.hpp"

namespace braid::write {

// The leader locks a leaf before anyone writes it, and keeps the lock until the transaction ends. A writer asks for the
// lock when the leaf's first row turns up, and waits for the answer before it opens the leaf. With the lock held, the
// leader surveys the leaf again and chooses how its indexes are kept up.
//
// A worker's own lock would not do, not even until the leader takes one too. A concurrent index build waits for the
// virtual transactions that hold the lock at one instant. If that is only a worker, the build resumes when the worker
// exits, and misses the rows that are still uncommitted.
class LeafLocks {
public:
    using Lock = LeafLockRequests::Lock;

    // `code` is what admission has read, and null in a worker.
    LeafLocks(LeafLockRequests* board, const WritePlan& plan, Oid target, std::span<const LeafFacts> leaves,
              std::span<LeafStatistics> statistics, CodeGraph* code);

    // Asks ahead of need, so that the writer seldom has to wait.
    void request(LaneId lane, Lock lock);
    // Returns false when the leaf has changed since the survey and is no longer fit for writers.
    bool await(LaneId lane, Lock lock);
    // After await() for the heap. It is empty for a leaf that has not been locked.
    [[nodiscard]] const IndexUpkeep& upkeep_of(LaneId lane) const { return board_->entry(lane).upkeep; }

    // The leader calls this between rows and before every sleep. In a worker it does nothing.
    void serve() {
        if (is_leader_ && board_->request_count() != served_) {
            serve_requests();
        }
    }

    // For the leader, at the end of the write.
    void release_indexes();

private:
    void serve_requests();
    void grant(LaneId lane);
    bool prepare_for_writers(Relation table, LaneId lane);

    LeafLockRequests* board_;
    const WritePlan& plan_;
    Oid target_;
    std::span<const LeafFacts> leaves_;
    std::span<LeafStatistics> statistics_;
    CodeGraph* code_;
    bool is_leader_ = !IsParallelWorker();
    MemoryContext memory_ = CurrentMemoryContext;
    uint32 served_ = 0;
    List* locked_indexes_ = NIL;
};

}  // namespace braid::write
