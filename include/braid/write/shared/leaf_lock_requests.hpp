#pragma once

#include "braid/write/plan/index_upkeep.hpp"

namespace braid::write {

using policy::LaneId;

// Where writers ask the leader to lock a leaf, and where it answers. LeafLocks is the only user. Each leaf's entry, and
// then the list of requests, lie behind this object.
class LeafLockRequests {
public:
    // Bits in `wanted` and `held`.
    enum Lock : uint32 { kHeap = 1, kToast = 2 };
    // A further bit in `held`: the leaf has changed since the survey, and is no longer fit for writers.
    static constexpr uint32 kUnfit = 4;

    struct Entry {
        pg_atomic_uint32 wanted;
        pg_atomic_uint32 held;
        IndexUpkeep upkeep;  // the leader sets it before kHeap
    };

    static size_t size_for(size_t lanes);
    // The calling process is the leader.
    explicit LeafLockRequests(size_t lanes);

    Entry& entry(LaneId lane) {
        Assert(lane >= 0 && std::cmp_less(lane, lanes_));
        return reinterpret_cast<Entry*>(this + 1)[lane];
    }

    // Once for each lock of a leaf, by whoever set its bit in `wanted`. A worker's request wakes the leader.
    void add_request(LaneId lane);
    [[nodiscard]] uint32 request_count() { return pg_atomic_read_u32(&request_count_); }
    LaneId request(uint32 number);

    void announce(LaneId lane, uint32 granted);
    // Returns the leaf's `held` bits once they include `lock`.
    uint32 wait_for(LaneId lane, Lock lock);

private:
    static constexpr size_t kRequestsPerLane = 2;

    LaneId* requests() { return reinterpret_cast<LaneId*>(reinterpret_cast<Entry*>(this + 1) + lanes_); }

    size_t lanes_;
    int leader_process_;
    slock_t adding_{};
    pg_atomic_uint32 request_count_{};
    ConditionVariable granted_{};
};

static_assert(std::is_trivially_copyable_v<LeafLockRequests>);

}  // namespace braid::write
