#pragma once

#include "braid/pg/server.hpp"
#include "braid/policy/record_splitter.hpp"

namespace braid::write {

// A run of whole records of COPY's input, or of a table's blocks.
struct Chunk {
    uint64 number;
    uint64 lines_before;
    policy::LineEnd line_end;
    uint32 bytes;
    uint32 numbers;  // that the leader has drawn for its rows
    bool is_parsed;
};

// Counts over the whole input.
struct RowCounts {
    uint64 returned;
    uint64 excluded;  // by WHERE
    uint64 skipped;   // by ON_ERROR
};

// The chunks on their way from the leader to their readers, in shared memory. They are claimed in the order of the
// input, and a slot is free again once its chunk and all earlier ones are parsed.
class ChunkRing {
public:
    ChunkRing(size_t total_bytes, uint32 chunk_bytes);

    [[nodiscard]] uint32 chunk_bytes() const { return chunk_bytes_; }

    // For the leader, when has_room(). It first puts the chunk's numbers, if any, where room_for_numbers() says.
    std::span<Datum> room_for_numbers(size_t count) {
        return numbers_of({state_.published, 0, {}, 0, static_cast<uint32>(count), false});
    }
    void publish(std::string_view records, uint64 lines_before, policy::LineEnd line_end, size_t numbers);
    // For the leader, when also nothing is left to claim: a turn for records that it parses from its own memory.
    Chunk reserve_turn(uint64 lines_before, policy::LineEnd line_end);
    void end_input();

    std::optional<Chunk> claim();
    std::string_view records_of(const Chunk& chunk) {
        return {slot_memory(chunk.number) + chunk.numbers * sizeof(Datum), chunk.bytes};
    }
    std::span<Datum> numbers_of(const Chunk& chunk) {
        return {reinterpret_cast<Datum*>(slot_memory(chunk.number)), chunk.numbers};
    }
    void finish(const Chunk& chunk, const RowCounts& counts);

    struct State {
        uint64 published;
        uint64 claimed;
        uint64 parsed;  // all chunks below this
        bool has_ended;
        bool has_room;
        RowCounts counts;

        [[nodiscard]] bool has_unclaimed() const { return claimed < published; }
    };
    State state();

private:
    static constexpr size_t kMostSlots = 128;

    char* slot_memory(uint64 number) { return reinterpret_cast<char*>(this + 1) + number % slots_ * chunk_bytes_; }

    slock_t mutex_{};
    uint32 chunk_bytes_;
    size_t slots_;
    State state_{};
    std::array<Chunk, kMostSlots> chunks_{};
};

static_assert(std::is_trivially_copyable_v<ChunkRing>);

}  // namespace braid::write
