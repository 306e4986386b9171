#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "braid/policy/dispatcher.hpp"

namespace braid::policy {

// Where a row was stored, and the line of the input that it came from, if any.
struct StoredRow {
    uint32_t block;
    uint16_t offset;
    uint16_t line_high;
    uint32_t line_low;

    static StoredRow at(uint32_t block, uint16_t offset, uint64_t line) {
        return {block, offset, static_cast<uint16_t>(line >> 32), static_cast<uint32_t>(line)};
    }
    [[nodiscard]] uint64_t line() const { return uint64_t{line_high} << 32 | line_low; }
};

// The rows of each lane that still lack index entries, in the order of arrival, drawn from one pool. Like the
// dispatcher it is a flat block, and the caller serialises all calls.
class Backlog {
public:
    struct Job {
        size_t rows;
        uint32_t number;  // of the lane's jobs before this one
    };

    static size_t size_for(LaneId lanes, size_t pool_bytes);
    static Backlog* create(void* memory, LaneId lanes, size_t pool_bytes);

    // Adds all of the rows, or none and returns false.
    bool add(LaneId lane_id, std::span<const StoredRow> rows);
    // Moves the oldest rows of a lane into `out`, which has room for at least kChunkRows.
    Job take(LaneId lane_id, std::span<StoredRow> out);

    [[nodiscard]] size_t rows_of(LaneId lane) { return lanes()[lane].rows; }
    [[nodiscard]] bool nearly_full() const { return free_chunks_ * 4 < chunk_count_; }
    [[nodiscard]] bool empty() const { return free_chunks_ == chunk_count_; }

    static constexpr size_t kChunkRows = 85;

private:
    static constexpr int32_t kNone = -1;

    struct Chunk {
        int32_t next;
        std::array<StoredRow, kChunkRows> rows;
    };

    // Every chunk but the last is full.
    struct Lane {
        int32_t first = kNone;
        int32_t last = kNone;
        uint32_t rows = 0;
        uint32_t jobs = 0;
    };

    Backlog(LaneId lanes, size_t chunks) : lane_count_(lanes), chunk_count_(chunks), free_chunks_(chunks) {}

    Lane* lanes() { return reinterpret_cast<Lane*>(this + 1); }
    Chunk* chunks() { return reinterpret_cast<Chunk*>(lanes() + lane_count_); }
    void append_chunk(Lane& lane);

    LaneId lane_count_;
    size_t chunk_count_;
    size_t free_chunks_;
    int32_t first_freed_ = kNone;
    int32_t first_untouched_ = 0;
};

}  // namespace braid::policy
