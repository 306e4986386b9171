#include "braid/write/shared/chunk_ring.hpp"

namespace braid::write {

ChunkRing::ChunkRing(size_t total_bytes, uint32 chunk_bytes)
    : chunk_bytes_(chunk_bytes), slots_(std::min(kMostSlots, (total_bytes - sizeof(ChunkRing)) / chunk_bytes)) {
    Assert(slots_ > 1 && chunk_bytes % sizeof(Datum) == 0);
    SpinLockInit(&mutex_);
}

// Only the leader changes `published`, so it may read that without the lock.
void ChunkRing::publish(std::string_view records, uint64 lines_before, policy::LineEnd line_end, size_t numbers) {
    Assert(!IsParallelWorker() && state().has_room && !state().has_ended &&
           numbers * sizeof(Datum) + records.size() <= chunk_bytes_);
    const uint64 number = state_.published;
    records.copy(slot_memory(number) + numbers * sizeof(Datum), records.size());
    SpinLockAcquire(&mutex_);
    chunks_[number % slots_] = {
        number, lines_before, line_end, static_cast<uint32>(records.size()), static_cast<uint32>(numbers), false};
    ++state_.published;
    SpinLockRelease(&mutex_);
}

Chunk ChunkRing::reserve_turn(uint64 lines_before, policy::LineEnd line_end) {
    Assert(!IsParallelWorker() && state().has_room && !state().has_unclaimed());
    const Chunk chunk{state_.published, lines_before, line_end, 0, 0, false};
    SpinLockAcquire(&mutex_);
    chunks_[chunk.number % slots_] = chunk;
    state_.claimed = ++state_.published;
    SpinLockRelease(&mutex_);
    return chunk;
}

void ChunkRing::end_input() {
    SpinLockAcquire(&mutex_);
    state_.has_ended = true;
    SpinLockRelease(&mutex_);
}

std::optional<Chunk> ChunkRing::claim() {
    std::optional<Chunk> chunk;
    SpinLockAcquire(&mutex_);
    if (state_.has_unclaimed()) {
        chunk = chunks_[state_.claimed++ % slots_];
    }
    SpinLockRelease(&mutex_);
    return chunk;
}

void ChunkRing::finish(const Chunk& chunk, const RowCounts& counts) {
    SpinLockAcquire(&mutex_);
    Assert(chunk.number >= state_.parsed && chunk.number < state_.claimed);
    chunks_[chunk.number % slots_].is_parsed = true;
    while (state_.parsed < state_.claimed && chunks_[state_.parsed % slots_].is_parsed) {
        ++state_.parsed;
    }
    state_.counts.returned += counts.returned;
    state_.counts.excluded += counts.excluded;
    state_.counts.skipped += counts.skipped;
    SpinLockRelease(&mutex_);
}

ChunkRing::State ChunkRing::state() {
    SpinLockAcquire(&mutex_);
    State state = state_;
    SpinLockRelease(&mutex_);
    state.has_room = state.published - state.parsed < slots_;
    return state;
}

}  // namespace braid::write
