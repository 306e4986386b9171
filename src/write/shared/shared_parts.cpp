#include "braid/write/shared/shared_parts.hpp"

#include "braid/pg/memory.hpp"
#include "braid/pg/unsafe/buffer_ring.hpp"

namespace braid::write {
namespace {

constexpr size_t kParentGates = 61;
constexpr uint32 kBlockChunkBytes = 16 * 1024;

int buffers_in_ring(const WritePlan& plan) { return std::max(static_cast<int>(plan.memory.ring_bytes / BLCKSZ), 2); }

// Hands out consecutive pieces of memory. Each starts a cache line, so that no two parts share one.
struct Cursor {
    uintptr_t address;

    template <typename T>
    T* take(size_t bytes) {
        return reinterpret_cast<T*>(std::exchange(address, address + CACHELINEALIGN(bytes)));
    }

    template <typename T>
    std::span<T> take_array(size_t count) {
        return {take<T>(count * sizeof(T)), count};
    }
};

// The one description of the segment's layout. It touches no memory.
SharedParts lay_out(Cursor* cursor, const SharedParts::Header& header) {
    const WritePlan& plan = header.plan;
    const size_t leaves = header.leaves;
    const MemoryShares& memory = plan.memory;
    SharedParts parts{};
    parts.header = cursor->take<SharedParts::Header>(sizeof(SharedParts::Header));
    parts.policies = cursor->take<char>(header.policy_bytes);
    parts.change = cursor->take<char>(header.change_bytes);
    parts.leaves = cursor->take_array<LeafFacts>(leaves);
    parts.extents = cursor->take_array<LeafExtent>(leaves);
    parts.file_ends = cursor->take_array<NewFileEnd>(leaves);
    parts.statistics = cursor->take_array<LeafStatistics>(leaves);
    parts.outcomes = cursor->take_array<RowOutcome>(SharedParts::round_rows(plan));
    if (plan.is_attempt()) {
        parts.change_outcomes = cursor->take_array<ChangeOutcome>(parts.outcomes.size());
        parts.change_counts = cursor->take_array<ChangeCounts>(plan.writers);
        parts.leaf_gates = cursor->take_array<Gate>(leaves);
    }
    parts.lock_requests = cursor->take<LeafLockRequests>(LeafLockRequests::size_for(leaves));
    parts.index_backlog = cursor->take<IndexBacklog>(IndexBacklog::size_for(leaves, memory.backlog_bytes));
    parts.decoding_gate = cursor->take<Gate>(sizeof(Gate));
    parts.new_toast_gate = cursor->take<Gate>(sizeof(Gate));
    parts.parent_gates = cursor->take_array<Gate>(plan.writers_check_keys ? kParentGates : 0);
    parts.key_doubts = cursor->take<KeyDoubts::Shared>(sizeof(KeyDoubts::Shared));
    parts.block_chunks = memory.number_bytes > 0 ? cursor->take<ChunkRing>(memory.number_bytes) : nullptr;
    parts.line_log = memory.line_log_bytes > 0 ? cursor->take<LineLog>(memory.line_log_bytes) : nullptr;
    parts.changed_leaf_rows = cursor->take<ChangedLeafRows::Shared>(ChangedLeafRows::Shared::size_for(plan.writers));
    parts.buffer_rings = cursor->take<char>(plan.writers * pg::BufferRing::size_for(buffers_in_ring(plan)));
    parts.queues = cursor->take<BatchQueues>(BatchQueues::size_for(plan, leaves));
    return parts;
}

SharedParts lay_out(dsm_segment* segment, const SharedParts::Header& header) {
    Cursor cursor{reinterpret_cast<uintptr_t>(dsm_segment_address(segment))};
    return lay_out(&cursor, header);
}

SharedParts::Header header_for(const Admission& admission) {
    return {admission.plan,
            admission.target,
            admission.leaves.size(),
            strlen(admission.policies) + 1,
            strlen(admission.change) + 1,
            0,
            {}};
}

}  // namespace

size_t SharedParts::round_rows(const WritePlan& plan) {
    return plan.is_attempt() ? 2 * plan.memory.round_bytes / (sizeof(RowOutcome) + sizeof(ChangeOutcome))
                             : plan.memory.round_bytes / sizeof(RowOutcome);
}

size_t SharedParts::size_for(const Admission& admission) {
    Cursor cursor{0};
    lay_out(&cursor, header_for(admission));
    return cursor.address;
}

SharedParts SharedParts::create(dsm_segment* segment, const Admission& admission) {
    const WritePlan& plan = admission.plan;
    const size_t leaves = admission.leaves.size();
    Assert(dsm_segment_map_length(segment) >= size_for(admission));
    pg::poison_new_shared_memory(dsm_segment_address(segment), size_for(admission) - plan.memory.queue_bytes);

    const SharedParts parts = lay_out(segment, header_for(admission));
    new (parts.header) Header(header_for(admission));
    pg_atomic_init_u32(&parts.header->index_builds_taken, 0);
    std::memcpy(parts.policies, admission.policies, parts.header->policy_bytes);
    std::memcpy(parts.change, admission.change, parts.header->change_bytes);
    std::ranges::fill(parts.change_counts, ChangeCounts{});
    std::uninitialized_default_construct(parts.leaf_gates.begin(), parts.leaf_gates.end());
    std::ranges::copy(admission.leaves, parts.leaves.begin());
    std::uninitialized_default_construct(parts.extents.begin(), parts.extents.end());
    std::uninitialized_default_construct(parts.file_ends.begin(), parts.file_ends.end());
    std::uninitialized_default_construct(parts.statistics.begin(), parts.statistics.end());
    new (parts.lock_requests) LeafLockRequests(leaves);
    new (parts.index_backlog) IndexBacklog(leaves, plan.memory.backlog_bytes);
    new (parts.decoding_gate) Gate();
    new (parts.new_toast_gate) Gate();
    std::uninitialized_default_construct(parts.parent_gates.begin(), parts.parent_gates.end());
    new (parts.key_doubts) KeyDoubts::Shared();
    if (parts.block_chunks != nullptr) {
        new (parts.block_chunks) ChunkRing(plan.memory.number_bytes, kBlockChunkBytes);
    }
    if (parts.line_log != nullptr) {
        new (parts.line_log) LineLog(plan.memory.line_log_bytes, segment);
    }
    new (parts.changed_leaf_rows) ChangedLeafRows::Shared(plan.writers, segment);
    for (WriterId writer = 0; writer < plan.writers && plan.memory.ring_bytes > 0; ++writer) {
        pg::BufferRing::create(parts.buffer_ring(writer), buffers_in_ring(plan));
    }
    new (parts.queues) BatchQueues(plan, parts.leaves);
    return parts;
}

SharedParts SharedParts::in(dsm_segment* segment) {
    return lay_out(segment, *static_cast<const Header*>(dsm_segment_address(segment)));
}

SharedParts SharedParts::attach(dsm_segment* segment) {
    const SharedParts parts = in(segment);
    parts.changed_leaf_rows->attach(segment);
    if (parts.line_log != nullptr) {
        parts.line_log->attach(segment);
    }
    return parts;
}

BufferAccessStrategy SharedParts::buffer_ring(WriterId writer) const {
    const WritePlan& plan = header->plan;
    Assert(writer < plan.writers);
    char* ring = buffer_rings + writer * pg::BufferRing::size_for(buffers_in_ring(plan));
    return plan.memory.ring_bytes > 0 ? reinterpret_cast<BufferAccessStrategy>(ring) : nullptr;
}

}  // namespace braid::write
