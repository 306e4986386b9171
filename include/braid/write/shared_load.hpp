#pragma once

#include "braid/buffer/destination_buffers.hpp"
#include "braid/pg/insert_count.hpp"
#include "braid/pg/unsafe/buffer_ring.hpp"
#include "braid/policy/backlog.hpp"
#include "braid/write/line_log.hpp"
#include "braid/write/target_survey.hpp"
#include "braid/write/wal_gate.hpp"

namespace braid::write {

using policy::LaneId;
using policy::WriterId;

constexpr size_t kMostArbiters = 32;

// What the leader fixes before the first row.
struct LoadSpec {
    Oid target;
    Index target_index;  // in the range table
    CommandId command;
    int writers;
    // Nobody starts before all launched workers have joined, so that each can be given lanes.
    bool start_together;
    policy::Routing routing;
    policy::LeaderRole leader_role;
    size_t queue_bytes;
    size_t bytes_per_producer;
    size_t backlog_bytes;  // 0 when no leaf has indexes that could be kept in sorted runs
    size_t sort_bytes;     // for each writer
    uint32 batch_weight;
    uint32 largest_buffered_row;
    size_t round_bytes;     // for each of the leader's lists of a round's rows
    size_t line_log_bytes;  // 0 unless an index could refuse a line of COPY
    int ring_buffers;       // for each writer; 0 to use the whole buffer cache
    int progress_slot;
    int insert_options;
    LeaderWork work;
    bool skips_conflicts;
    std::array<Oid, kMostArbiters> arbiters;
    size_t arbiter_count;
};

// What became of one row of a round.
struct RowOutcome {
    ItemPointerData place;  // invalid if it gave way to a conflict
    bool needs_recheck;     // it may violate a deferrable key
};

constexpr size_t kMostSortedIndexes = 8;
constexpr size_t kMostLateIndexes = 16;

inline std::span<const Oid> used_part(std::span<const Oid> padded) {
    return {padded.begin(), std::ranges::find(padded, InvalidOid)};
}

struct SharedLeaf {
    LeafFacts facts;
    pg_atomic_uint32 locks_wanted;
    pg_atomic_uint32 locks_held;
    pg::InsertCount heap_inserts;
    pg::InsertCount toast_inserts;
    pg_atomic_uint32 pages_in_use;  // up to the last one that got a row from this load
    pg_atomic_uint32 pages_promised;
    pg_atomic_flag is_growing_ahead;
    // Set before locks_held, and padded with InvalidOid.
    std::array<Oid, kMostLateIndexes> late_indexes;
    std::array<Oid, kMostSortedIndexes> sorted_indexes;
    std::array<pg_atomic_uint32, kMostSortedIndexes> jobs_done;
};

// Each writer fills in its own, and the leader reads them after the workers have gone.
struct WriterTotals {
    uint64 rows_produced;
    uint64 rows_set_aside;
    uint64 rows_in_conflict;
    uint64 waits;
    uint64 peak_private_bytes;
};

// The start of a load's shared memory segment. The arrays and the queue memory follow it.
class SharedLoad {
public:
    static size_t size_for(const LoadSpec& spec, size_t leaves);
    static SharedLoad* create(dsm_segment* segment, const LoadSpec& spec, std::span<const LeafFacts> leaves);
    static SharedLoad* in(dsm_segment* segment) { return static_cast<SharedLoad*>(dsm_segment_address(segment)); }

    // For the next round, while there are no workers.
    void start_afresh();

    // Runs `use(Dispatcher&)` under the load's lock, then wakes whoever it asks for. `use` must not fail or wait.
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

    // The same for the backlog of rows to index.
    template <typename Use>
    auto with_backlog(Use use) {
        LWLockAcquire(&backlog_lock_, LW_EXCLUSIVE);
        auto result = use(*at<policy::Backlog>(layout_.backlog));
        LWLockRelease(&backlog_lock_);
        return result;
    }

    // Within dispatch():
    void register_process(WriterId writer) {
        process_numbers_[writer] = static_cast<int>(MyProc - ProcGlobal->allProcs);
    }
    std::optional<policy::BatchId> allocate(const policy::Batch& batch);
    void free(const policy::Batch& batch);

    static uint32 queue_bytes_for(size_t flat_size) { return TYPEALIGN(FPM_PAGE_SIZE, flat_size); }
    buffer::Segment* queued(const policy::Batch& batch) {
        return at<buffer::Segment>(layout_.queue + static_cast<size_t>(batch.id) * FPM_PAGE_SIZE);
    }
    void wake(WriterId writer) { SetLatch(&ProcGlobal->allProcs[process_numbers_[writer]].procLatch); }

    std::span<SharedLeaf> leaves() { return {at<SharedLeaf>(layout_.leaves), leaf_count_}; }
    std::span<RowOutcome> outcomes() {
        return {at<RowOutcome>(layout_.outcomes), spec.round_bytes / sizeof(RowOutcome)};
    }
    std::optional<LaneId> lane_of(Oid leaf);
    LaneId* lock_requests() { return at<LaneId>(layout_.lock_requests); }
    // Null if the load has none.
    LineLog* line_log() { return spec.line_log_bytes > 0 ? at<LineLog>(layout_.line_log) : nullptr; }
    // The same. A later round's writer takes over the ring, and the buffers in it.
    BufferAccessStrategy buffer_ring(WriterId writer) {
        const size_t offset = layout_.buffer_rings + writer * pg::BufferRing::size_for(spec.ring_buffers);
        return spec.ring_buffers > 0 ? at<BufferAccessStrategyData>(offset) : nullptr;
    }
    SharedTuplestore* strays() { return at<SharedTuplestore>(layout_.strays); }
    // Without the lock, only for reading after the workers have gone.
    policy::Dispatcher& dispatcher() { return *at<policy::Dispatcher>(layout_.dispatcher); }

    LoadSpec spec;
    std::array<WriterTotals, policy::kMaxWriters> totals{};
    int writers_expected = policy::kMaxWriters;  // under the lock
    pg_atomic_uint32 lock_request_count{};       // changes under the lock
    ConditionVariable locks_granted{};
    ConditionVariable index_job_done{};
    WalGate wal_gate;
    SharedFileSet files{};

private:
    struct Layout {
        size_t dispatcher;
        size_t leaves;
        size_t lock_requests;
        size_t backlog;
        size_t outcomes;
        size_t line_log;
        size_t buffer_rings;
        size_t strays;
        size_t queue;
        size_t end;
    };

    SharedLoad(const LoadSpec& load_spec, size_t leaves);
    static Layout layout_for(const LoadSpec& spec, size_t leaves);
    void unlock_and_wake();

    template <typename T>
    T* at(size_t offset) {
        return reinterpret_cast<T*>(reinterpret_cast<char*>(this) + offset);
    }

    Layout layout_;
    size_t leaf_count_;
    LWLock lock_{};
    LWLock backlog_lock_{};
    FreePageManager free_pages_{};
    std::array<int, policy::kMaxWriters> process_numbers_{};
};

static_assert(std::is_trivially_copyable_v<SharedLoad> && std::is_trivially_copyable_v<SharedLeaf>);

}  // namespace braid::write
