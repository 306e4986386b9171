#pragma once

#include "braid/policy/backlog.hpp"
#include "braid/write/plan/index_upkeep.hpp"

namespace braid::write {

using policy::LaneId;

// The stored rows that wait for a sorted run of index entries, in shared memory. SortedIndexRuns is the only user. A
// job is one run of a leaf's rows, and is numbered in the order of taking. The counts of finished jobs, and then the
// policy::Backlog, lie behind this object.
class IndexBacklog {
public:
    static size_t size_for(size_t lanes, size_t pool_bytes);
    IndexBacklog(size_t lanes, size_t pool_bytes);

    // Runs `use(policy::Backlog&)` under the lock. `use` must not fail or wait.
    template <typename Use>
    auto with_rows(Use use) {
        LWLockAcquire(&lock_, LW_EXCLUSIVE);
        auto result = use(*static_cast<policy::Backlog*>(backlog_memory()));
        LWLockRelease(&lock_);
        return result;
    }

    // `index` is a position in the leaf's IndexUpkeep::in_sorted_runs.
    void finish_job(LaneId lane, size_t index);
    void wait_for_jobs_before(LaneId lane, size_t index, uint32 job);

private:
    pg_atomic_uint32* jobs_done(size_t lane, size_t index) {
        return reinterpret_cast<pg_atomic_uint32*>(this + 1) + lane * kMostSortedIndexes + index;
    }
    void* backlog_memory() { return jobs_done(lanes_, 0); }

    size_t lanes_;
    LWLock lock_{};
    ConditionVariable job_finished_{};
};

static_assert(std::is_trivially_copyable_v<IndexBacklog>);

}  // namespace braid::write
