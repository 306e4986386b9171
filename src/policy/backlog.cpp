#include "braid/policy/backlog.hpp"

#include <algorithm>
#include <cassert>
#include <memory>
#include <new>
#include <utility>

namespace braid::policy {
namespace {

size_t chunks_for(size_t rows) { return (rows + Backlog::kChunkRows - 1) / Backlog::kChunkRows; }

}  // namespace

size_t Backlog::size_for(LaneId lanes, size_t pool_bytes) {
    return sizeof(Backlog) + lanes * sizeof(Lane) + pool_bytes;
}

Backlog* Backlog::create(void* memory, LaneId lanes, size_t pool_bytes) {
    auto* backlog = new (memory) Backlog(lanes, pool_bytes / sizeof(Chunk));
    std::uninitialized_value_construct_n(backlog->lanes(), lanes);
    return backlog;
}

void Backlog::append_chunk(Lane& lane) {
    assert(free_chunks_ > 0);
    const int32_t id =
        first_freed_ != kNone ? std::exchange(first_freed_, chunks()[first_freed_].next) : first_untouched_++;
    --free_chunks_;
    chunks()[id].next = kNone;
    (lane.rows == 0 ? lane.first : chunks()[lane.last].next) = id;
    lane.last = id;
}

bool Backlog::add(LaneId lane_id, std::span<const StoredRow> rows) {
    assert(lane_id >= 0 && lane_id < lane_count_);
    Lane& lane = lanes()[lane_id];
    if (chunks_for(lane.rows + rows.size()) - chunks_for(lane.rows) > free_chunks_) {
        return false;
    }
    while (!rows.empty()) {
        const size_t used = lane.rows % kChunkRows;
        if (used == 0) {
            append_chunk(lane);
        }
        const size_t count = std::min(rows.size(), kChunkRows - used);
        std::copy_n(rows.begin(), count, chunks()[lane.last].rows.begin() + used);
        lane.rows += count;
        rows = rows.subspan(count);
    }
    return true;
}

Backlog::Job Backlog::take(LaneId lane_id, std::span<StoredRow> out) {
    assert(out.size() >= kChunkRows);
    Lane& lane = lanes()[lane_id];
    size_t taken = 0;
    while (lane.rows > 0 && taken + kChunkRows <= out.size()) {
        Chunk& chunk = chunks()[lane.first];
        const size_t count = std::min<size_t>(lane.rows, kChunkRows);
        std::copy_n(chunk.rows.begin(), count, out.begin() + taken);
        taken += count;
        lane.rows -= count;
        const int32_t emptied = std::exchange(lane.first, chunk.next);
        chunk.next = std::exchange(first_freed_, emptied);
        ++free_chunks_;
    }
    return {taken, taken > 0 ? lane.jobs++ : lane.jobs};
}

}  // namespace braid::policy
