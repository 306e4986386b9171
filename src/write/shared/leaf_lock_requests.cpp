#include "braid/write/shared/leaf_lock_requests.hpp"

namespace braid::write {

size_t LeafLockRequests::size_for(size_t lanes) {
    return sizeof(LeafLockRequests) + lanes * (sizeof(Entry) + kRequestsPerLane * sizeof(LaneId));
}

LeafLockRequests::LeafLockRequests(size_t lanes)
    : lanes_(lanes), leader_process_(static_cast<int>(MyProc - ProcGlobal->allProcs)) {
    SpinLockInit(&adding_);
    pg_atomic_init_u32(&request_count_, 0);
    ConditionVariableInit(&granted_);
    for (LaneId lane = 0; std::cmp_less(lane, lanes); ++lane) {
        pg_atomic_init_u32(&entry(lane).wanted, 0);
        pg_atomic_init_u32(&entry(lane).held, 0);
        entry(lane).upkeep = {};
    }
}

// The leader reads the list without the lock, so a request is in place before the count covers it.
void LeafLockRequests::add_request(LaneId lane) {
    SpinLockAcquire(&adding_);
    const uint32 count = request_count();
    Assert(count < lanes_ * kRequestsPerLane);
    requests()[count] = lane;
    pg_write_barrier();
    pg_atomic_write_u32(&request_count_, count + 1);
    SpinLockRelease(&adding_);
    if (IsParallelWorker()) {
        SetLatch(&ProcGlobal->allProcs[leader_process_].procLatch);
    }
}

LaneId LeafLockRequests::request(uint32 number) {
    Assert(number < request_count());
    pg_read_barrier();
    return requests()[number];
}

void LeafLockRequests::announce(LaneId lane, uint32 granted) {
    Assert(!IsParallelWorker());
    pg_atomic_fetch_or_u32(&entry(lane).held, granted);
    ConditionVariableBroadcast(&granted_);
}

uint32 LeafLockRequests::wait_for(LaneId lane, Lock lock) {
    Assert((pg_atomic_read_u32(&entry(lane).wanted) & lock) != 0);
    while ((pg_atomic_read_u32(&entry(lane).held) & lock) == 0) {
        Assert(IsParallelWorker());  // the leader would wait for itself
        ConditionVariableSleep(&granted_, PG_WAIT_EXTENSION);
    }
    ConditionVariableCancelSleep();
    pg_read_barrier();
    return pg_atomic_read_u32(&entry(lane).held);
}

}  // namespace braid::write
