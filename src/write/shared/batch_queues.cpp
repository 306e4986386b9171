#include "braid/write/shared/batch_queues.hpp"

namespace braid::write {
namespace {

using policy::Dispatcher;

policy::DispatcherConfig dispatcher_config(const WritePlan& plan, size_t leaves) {
    return {.routing = plan.routing,
            .leader_role = plan.leader_role,
            .lanes = static_cast<LaneId>(plan.lanes_for(leaves)),
            .batch_ids = static_cast<policy::BatchId>(plan.memory.queue_bytes / kQueuePageBytes),
            .cap_bytes = plan.memory.queue_bytes,
            .batch_weight = plan.memory.batch_weight};
}

size_t bytes_before_pages(const WritePlan& plan, size_t leaves) {
    return TYPEALIGN(kQueuePageBytes,
                     CACHELINEALIGN(sizeof(BatchQueues)) + Dispatcher::size_for(dispatcher_config(plan, leaves)));
}

int own_process_number() { return static_cast<int>(MyProc - ProcGlobal->allProcs); }

}  // namespace

size_t BatchQueues::size_for(const WritePlan& plan, size_t leaves) {
    return bytes_before_pages(plan, leaves) + plan.memory.queue_bytes;
}

BatchQueues::BatchQueues(const WritePlan& plan, std::span<const LeafFacts> leaves)
    : first_page_(bytes_before_pages(plan, leaves.size()) / kQueuePageBytes) {
    // A tranche of its own would need preloading, or use up an id in every session.
    LWLockInitialize(&lock_, LWTRANCHE_PARALLEL_QUERY_DSA);
    FreePageManagerInitialize(&free_pages_, base());
    FreePageManagerPut(&free_pages_, first_page_, plan.memory.queue_bytes / kQueuePageBytes);
    process_numbers_[policy::kLeader] = own_process_number();
    reset_for_next_round(plan, leaves);
}

void BatchQueues::reset_for_next_round(const WritePlan& plan, std::span<const LeafFacts> leaves) {
    Assert(!IsInParallelMode());
    Dispatcher::create(&dispatcher(), dispatcher_config(plan, leaves.size()));
    // Two writers on one row would each take the other's lock for their own, and leave two live versions.
    for (size_t lane = 0; lane < plan.lanes_for(leaves.size()); ++lane) {
        dispatcher().restrict_lane(static_cast<LaneId>(lane),
                                   lane < leaves.size() ? plan.access_to(leaves[lane]) : policy::Access::OneWriter);
    }
    totals_ = {};
    writers_expected_ = policy::kMaxWriters;
}

WriterId BatchQueues::join_as_worker() {
    Assert(IsParallelWorker());
    return dispatch([&](Dispatcher& lanes) {
        const WriterId joined = lanes.join();
        process_numbers_[joined] = own_process_number();
        return joined;
    });
}

void BatchQueues::expect_writers(int writers) {
    dispatch([&](Dispatcher& lanes) {
        writers_expected_ = writers;
        lanes.wake_everyone();
    });
}

void BatchQueues::unlock_and_wake() {
    policy::WriterSet writers = dispatcher().take_wakeups();
    LWLockRelease(&lock_);
    for (; writers != 0; writers &= writers - 1) {
        SetLatch(&ProcGlobal->allProcs[process_numbers_[std::countr_zero(writers)]].procLatch);
    }
}

std::optional<policy::BatchId> BatchQueues::allocate(const policy::Batch& batch) {
    Assert(LWLockHeldByMe(&lock_) && batch.bytes % kQueuePageBytes == 0);
    Size page = 0;
    if (!FreePageManagerGet(&free_pages_, batch.bytes / kQueuePageBytes, &page)) {
        return std::nullopt;
    }
    return static_cast<policy::BatchId>(page - first_page_);
}

void BatchQueues::free(const policy::Batch& batch) {
    Assert(LWLockHeldByMe(&lock_) && batch.id != policy::Batch::kUnqueued);
    FreePageManagerPut(&free_pages_, first_page_ + batch.id, batch.bytes / kQueuePageBytes);
}

}  // namespace braid::write
