#include "braid/write/shared/index_backlog.hpp"

namespace braid::write {

size_t IndexBacklog::size_for(size_t lanes, size_t pool_bytes) {
    return sizeof(IndexBacklog) + lanes * kMostSortedIndexes * sizeof(pg_atomic_uint32) +
           policy::Backlog::size_for(static_cast<LaneId>(lanes), pool_bytes);
}

IndexBacklog::IndexBacklog(size_t lanes, size_t pool_bytes) : lanes_(lanes) {
    LWLockInitialize(&lock_, LWTRANCHE_PARALLEL_QUERY_DSA);
    ConditionVariableInit(&job_finished_);
    for (pg_atomic_uint32& count : std::span(jobs_done(0, 0), jobs_done(lanes, 0))) {
        pg_atomic_init_u32(&count, 0);
    }
    policy::Backlog::create(backlog_memory(), static_cast<LaneId>(lanes), pool_bytes);
}

void IndexBacklog::finish_job(LaneId lane, size_t index) {
    Assert(std::cmp_less(lane, lanes_) && index < kMostSortedIndexes);
    pg_atomic_fetch_add_u32(jobs_done(lane, index), 1);
    ConditionVariableBroadcast(&job_finished_);
}

// A job waits only for jobs that were taken before it, so the oldest never waits.
void IndexBacklog::wait_for_jobs_before(LaneId lane, size_t index, uint32 job) {
    Assert(!LWLockHeldByMe(&lock_));
    while (pg_atomic_read_u32(jobs_done(lane, index)) < job) {
        ConditionVariableSleep(&job_finished_, PG_WAIT_EXTENSION);
    }
    ConditionVariableCancelSleep();
}

}  // namespace braid::write
