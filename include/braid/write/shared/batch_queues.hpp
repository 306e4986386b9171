#pragma once

#include "braid/buffer/destination_buffers.hpp"
#include "braid/pg/server.hpp"
#include "braid/write/plan/write_plan.hpp"

namespace braid::write {

using policy::LaneId;
using policy::WriterId;

// Each writer fills in its own, and the leader reads them after the workers have gone.
struct WriterTotals {
    uint64 rows_produced;
    uint64 rows_set_aside;
    uint64 rows_skipped;  // by the applier
    uint64 waits;
    uint64 peak_private_bytes;
    CommandId latest_command;
};

// The batches on their way from producers to writers, in shared memory. A lane is the queue of one leaf, with a rule on
// who may write there at once. The dispatcher, which keeps the lanes, and the pages that hold the batches lie behind
// this object. One LWLock guards all but the contents of the pages, which belong to whoever fills or has claimed them.
class BatchQueues {
public:
    static size_t size_for(const WritePlan& plan, size_t leaves);
    // The calling process is the leader. The memory has size_for() bytes.
    BatchQueues(const WritePlan& plan, std::span<const LeafFacts> leaves);

    // While there are no workers.
    void reset_for_next_round(const WritePlan& plan, std::span<const LeafFacts> leaves);
    WriterId join_as_worker();

    // Runs `use(Dispatcher&)` under the lock, then wakes whoever it asks for. `use` must not fail or wait.
    template <typename Use>
    auto dispatch(Use use) {
        LWLockAcquire(&lock_, LW_EXCLUSIVE);
        if constexpr (std::is_void_v<decltype(use(dispatcher()))>) {
            use(dispatcher());
            unlock_and_wake();
        } else {
            auto result = use(dispatcher());
            unlock_and_wake();
            return result;
        }
    }

    // These two are for use within dispatch().
    std::optional<policy::BatchId> allocate(const policy::Batch& batch);
    void free(const policy::Batch& batch);

    static uint32 bytes_for(size_t flat_size) { return TYPEALIGN(kQueuePageBytes, flat_size); }
    buffer::Segment* rows_of(const policy::Batch& batch) {
        Assert(batch.id != policy::Batch::kUnqueued);
        return reinterpret_cast<buffer::Segment*>(base() + (first_page_ + batch.id) * kQueuePageBytes);
    }

    // Where writers start together, the leader says how many will come, and each waits for all_have_joined().
    void expect_writers(int writers);
    [[nodiscard]] bool all_have_joined() {
        Assert(LWLockHeldByMe(&lock_));
        return dispatcher().writers() >= writers_expected_;
    }

    WriterTotals& totals_of(WriterId writer) { return totals_[writer]; }
    // Takes no lock, so the workers must have gone.
    const policy::Dispatcher& at_rest() {
        Assert(!IsInParallelMode());
        return dispatcher();
    }

private:
    char* base() { return reinterpret_cast<char*>(this); }
    policy::Dispatcher& dispatcher() {
        return *reinterpret_cast<policy::Dispatcher*>(base() + CACHELINEALIGN(sizeof(BatchQueues)));
    }
    void unlock_and_wake();

    LWLock lock_{};
    size_t first_page_;
    FreePageManager free_pages_{};
    int writers_expected_ = policy::kMaxWriters;
    std::array<int, policy::kMaxWriters> process_numbers_{};
    std::array<WriterTotals, policy::kMaxWriters> totals_{};
};

static_assert(std::is_trivially_copyable_v<BatchQueues> && kQueuePageBytes == FPM_PAGE_SIZE);

}  // namespace braid::write
