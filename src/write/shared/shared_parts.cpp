#include "braid/write/shared/shared_parts.hpp"

#include "braid/pg/memory.hpp"
#include "braid/pg/unsafe/buffer_ring.hpp"

namespace braid::write {
namespace {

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
SharedParts lay_out(Cursor* cursor, const WritePlan& plan, size_t lanes) {
    const MemoryShares& memory = plan.memory;
    SharedParts parts{};
    parts.header = cursor->take<SharedParts::Header>(sizeof(SharedParts::Header));
    parts.leaves = cursor->take_array<LeafFacts>(lanes);
    parts.extents = cursor->take_array<LeafExtent>(lanes);
    parts.statistics = cursor->take_array<LeafStatistics>(lanes);
    parts.outcomes = cursor->take_array<RowOutcome>(memory.round_bytes / sizeof(RowOutcome));
    parts.lock_board = cursor->take<LockBoard>(LockBoard::size_for(lanes));
    parts.index_backlog = cursor->take<IndexBacklog>(IndexBacklog::size_for(lanes, memory.backlog_bytes));
    parts.wal_gate = cursor->take<WalGate>(sizeof(WalGate));
    parts.line_log = memory.line_log_bytes > 0 ? cursor->take<LineLog>(memory.line_log_bytes) : nullptr;
    parts.deferred_rows = cursor->take<DeferredRows::Shared>(DeferredRows::Shared::size_for(plan.writers));
    parts.buffer_rings = cursor->take<char>(plan.writers * pg::BufferRing::size_for(buffers_in_ring(plan)));
    parts.queues = cursor->take<BatchQueues>(BatchQueues::size_for(plan, lanes));
    return parts;
}

SharedParts lay_out(dsm_segment* segment, const WritePlan& plan, size_t lanes) {
    Cursor cursor{reinterpret_cast<uintptr_t>(dsm_segment_address(segment))};
    return lay_out(&cursor, plan, lanes);
}

}  // namespace

size_t SharedParts::size_for(const Admission& admission) {
    Cursor cursor{0};
    lay_out(&cursor, admission.plan, admission.leaves.size());
    return cursor.address;
}

SharedParts SharedParts::create(dsm_segment* segment, const Admission& admission) {
    const WritePlan& plan = admission.plan;
    const size_t lanes = admission.leaves.size();
    Assert(dsm_segment_map_length(segment) >= size_for(admission));
    pg::poison_new_shared_memory(dsm_segment_address(segment), size_for(admission) - plan.memory.queue_bytes);

    const SharedParts parts = lay_out(segment, plan, lanes);
    new (parts.header) Header{plan, admission.target, lanes, 0};
    std::ranges::copy(admission.leaves, parts.leaves.begin());
    std::uninitialized_default_construct(parts.extents.begin(), parts.extents.end());
    std::uninitialized_default_construct(parts.statistics.begin(), parts.statistics.end());
    new (parts.lock_board) LockBoard(lanes);
    new (parts.index_backlog) IndexBacklog(lanes, plan.memory.backlog_bytes);
    new (parts.wal_gate) WalGate();
    if (parts.line_log != nullptr) {
        new (parts.line_log) LineLog(plan.memory.line_log_bytes, segment);
    }
    new (parts.deferred_rows) DeferredRows::Shared(plan.writers, segment);
    for (WriterId writer = 0; writer < plan.writers && plan.memory.ring_bytes > 0; ++writer) {
        pg::BufferRing::create(parts.buffer_ring(writer), buffers_in_ring(plan));
    }
    new (parts.queues) BatchQueues(plan, parts.leaves);
    return parts;
}

SharedParts SharedParts::in(dsm_segment* segment) {
    const auto* header = static_cast<const Header*>(dsm_segment_address(segment));
    return lay_out(segment, header->plan, header->lanes);
}

SharedParts SharedParts::attach(dsm_segment* segment) {
    const SharedParts parts = in(segment);
    parts.deferred_rows->attach(segment);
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
