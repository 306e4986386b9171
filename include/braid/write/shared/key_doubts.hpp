#pragma once

#include "braid/pg/server.hpp"
#include "braid/policy/dispatcher.hpp"

namespace braid::write {

// The stored rows for which a writer could not vouch that their foreign keys hold. They go through a small shared
// queue to the leader's own memory.
class KeyDoubts {
public:
    struct Row {
        policy::LaneId lane;
        ItemPointerData place;
        uint64 line;  // of COPY, or 0
    };

    class Shared {
    public:
        // The calling process is the leader.
        Shared();

    private:
        friend class KeyDoubts;

        slock_t mutex_{};
        int leader_process_;
        ConditionVariable emptied_{};
        pg_atomic_uint32 count_{};
        std::array<Row, 1024> rows_{};
    };

    explicit KeyDoubts(Shared* shared) : shared_(shared) {}

    // A worker may wait here for the leader, so it must be inside no gate.
    void add(std::span<const Row> rows);

    // The leader calls this between batches, before every sleep and after the round. In a worker it does nothing.
    void collect();

    // For the leader.
    [[nodiscard]] std::span<Row> collected() const { return room_.first(count_); }

private:
    void keep(std::span<const Row> rows);

    Shared* shared_;
    bool is_leader_ = !IsParallelWorker();
    MemoryContext memory_ = CurrentMemoryContext;
    std::span<Row> room_;
    size_t count_ = 0;
};

}  // namespace braid::write
