#include "braid/write/shared_load.hpp"

#include "braid/pg/memory.hpp"
#include "braid/write/leaf_locks.hpp"

namespace braid::write {
namespace {

policy::DispatcherConfig dispatcher_config(const LoadSpec& spec, size_t leaves) {
    return {.routing = spec.routing,
            .leader_role = spec.leader_role,
            .lanes = static_cast<LaneId>(leaves),
            .batch_ids = static_cast<policy::BatchId>(spec.queue_bytes / FPM_PAGE_SIZE),
            .cap_bytes = spec.queue_bytes,
            .batch_weight = spec.batch_weight};
}

}  // namespace

SharedLoad::Layout SharedLoad::layout_for(const LoadSpec& spec, size_t leaves) {
    Layout layout{};
    layout.dispatcher = CACHELINEALIGN(sizeof(SharedLoad));
    layout.leaves = CACHELINEALIGN(layout.dispatcher + policy::Dispatcher::size_for(dispatcher_config(spec, leaves)));
    layout.lock_requests = layout.leaves + leaves * sizeof(SharedLeaf);
    layout.backlog = MAXALIGN(layout.lock_requests + leaves * LeafLocks::kRequestsPerLeaf * sizeof(LaneId));
    layout.outcomes = MAXALIGN(layout.backlog + policy::Backlog::size_for(leaves, spec.backlog_bytes));
    layout.line_log = MAXALIGN(layout.outcomes + spec.round_bytes);
    layout.buffer_rings = MAXALIGN(layout.line_log + spec.line_log_bytes);
    layout.strays = layout.buffer_rings + spec.writers * pg::BufferRing::size_for(spec.ring_buffers);
    layout.queue = TYPEALIGN(FPM_PAGE_SIZE, layout.strays + sts_estimate(spec.writers));
    layout.end = layout.queue + spec.queue_bytes;
    return layout;
}

size_t SharedLoad::size_for(const LoadSpec& spec, size_t leaves) { return layout_for(spec, leaves).end; }

SharedLoad::SharedLoad(const LoadSpec& load_spec, size_t leaves)
    : spec(load_spec), layout_(layout_for(load_spec, leaves)), leaf_count_(leaves) {}

SharedLoad* SharedLoad::create(dsm_segment* segment, const LoadSpec& spec, std::span<const LeafFacts> leaves) {
    pg::poison_new_shared_memory(dsm_segment_address(segment), layout_for(spec, leaves.size()).queue);
    auto* load = new (dsm_segment_address(segment)) SharedLoad(spec, leaves.size());
    // A tranche of its own would need preloading, or use up an id in every session.
    LWLockInitialize(&load->lock_, LWTRANCHE_PARALLEL_QUERY_DSA);
    LWLockInitialize(&load->backlog_lock_, LWTRANCHE_PARALLEL_QUERY_DSA);
    pg_atomic_init_u32(&load->lock_request_count, 0);
    ConditionVariableInit(&load->locks_granted);
    ConditionVariableInit(&load->index_job_done);
    policy::Backlog::create(load->at<char>(load->layout_.backlog), leaves.size(), spec.backlog_bytes);
    SharedFileSetInit(&load->files, segment);
    if (spec.line_log_bytes > 0) {
        new (load->line_log()) LineLog(spec.line_log_bytes);
    }
    for (WriterId writer = 0; writer < spec.writers && spec.ring_buffers > 0; ++writer) {
        pg::BufferRing::create(load->buffer_ring(writer), spec.ring_buffers);
    }
    FreePageManagerInitialize(&load->free_pages_, load->at<char>(0));
    FreePageManagerPut(&load->free_pages_, load->layout_.queue / FPM_PAGE_SIZE, spec.queue_bytes / FPM_PAGE_SIZE);

    for (size_t lane = 0; lane < leaves.size(); ++lane) {
        SharedLeaf& leaf = *new (&load->leaves()[lane]) SharedLeaf{};
        leaf.facts = leaves[lane];
        pg_atomic_init_u32(&leaf.locks_wanted, 0);
        pg_atomic_init_u32(&leaf.locks_held, 0);
        pg_atomic_init_u32(&leaf.pages_in_use, 0);
        pg_atomic_init_u32(&leaf.pages_promised, 0);
        pg_atomic_init_flag(&leaf.is_growing_ahead);
        for (pg_atomic_uint32& count : leaf.jobs_done) {
            pg_atomic_init_u32(&count, 0);
        }
    }
    load->register_process(policy::kLeader);
    load->start_afresh();
    return load;
}

void SharedLoad::start_afresh() {
    policy::Dispatcher::create(&dispatcher(), dispatcher_config(spec, leaf_count_));
    for (size_t lane = 0; lane < leaf_count_; ++lane) {
        dispatcher().restrict_lane(static_cast<LaneId>(lane), leaves()[lane].facts.access);
    }
    totals = {};
    writers_expected = policy::kMaxWriters;
}

void SharedLoad::unlock_and_wake() {
    policy::WriterSet writers = dispatcher().take_wakeups();
    LWLockRelease(&lock_);
    for (; writers != 0; writers &= writers - 1) {
        wake(std::countr_zero(writers));
    }
}

std::optional<policy::BatchId> SharedLoad::allocate(const policy::Batch& batch) {
    Size page = 0;
    if (!FreePageManagerGet(&free_pages_, batch.bytes / FPM_PAGE_SIZE, &page)) {
        return std::nullopt;
    }
    return static_cast<policy::BatchId>(page - layout_.queue / FPM_PAGE_SIZE);
}

void SharedLoad::free(const policy::Batch& batch) {
    FreePageManagerPut(&free_pages_, layout_.queue / FPM_PAGE_SIZE + batch.id, batch.bytes / FPM_PAGE_SIZE);
}

std::optional<LaneId> SharedLoad::lane_of(Oid leaf) {
    const std::span<SharedLeaf> all = leaves();
    const auto found = std::ranges::lower_bound(all, leaf, {}, [](const SharedLeaf& each) { return each.facts.oid; });
    if (found == all.end() || found->facts.oid != leaf) {
        return std::nullopt;
    }
    return static_cast<LaneId>(found - all.begin());
}

}  // namespace braid::write
