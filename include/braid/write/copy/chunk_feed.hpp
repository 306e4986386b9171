#pragma once

#include "braid/write/copy/raw_input.hpp"
#include "braid/write/pipeline/row_numbers.hpp"
#include "braid/write/pipeline/writer.hpp"
#include "braid/write/shared/chunk_ring.hpp"

namespace braid::write {

// Gets one process its chunks, and gives their bytes to its parser. In the leader it also cuts the input into chunks.
class ChunkFeed {
public:
    // `input` is null in a worker, and `numbers` unless a column is numbered.
    ChunkFeed(ChunkRing* ring, Writer* writer, RawInput* input, const CopyFromStateData* parser, RowNumbers* numbers);

    // Returns nothing when this process will get no more.
    std::optional<Chunk> next();
    void finish(const Chunk& chunk, const RowCounts& counts);
    void wait_for_chunks_before(const Chunk& chunk);

    // For the parser: the present chunk's next bytes, or none at its end.
    int read(void* destination, int most);

private:
    // What the leader parses from its own memory.
    enum class Own : uint8_t {
        Nothing,
        LongRecord,  // one that fits no slot
        AllTheRest,  // from a record that may end the data
    };

    std::optional<Chunk> next_in_worker();
    std::optional<Chunk> next_in_leader();
    void fill_ring();
    void cut_chunk();
    [[nodiscard]] size_t bytes_to_publish() const;
    void publish();
    void advance();
    Chunk take_own();
    [[nodiscard]] policy::LineEnd line_end_so_far() const;

    ChunkRing* ring_;
    Writer* writer_;
    RawInput* input_;
    RowNumbers* numbers_;
    bool has_header_;
    policy::RecordSplitter splitter_;
    size_t scanned_ = 0;  // bytes past the last cut that the splitter has been shown
    uint64 lines_cut_ = 0;
    Own waiting_ = Own::Nothing;
    Own reading_ = Own::Nothing;
    bool all_is_cut_ = false;
    std::string_view unread_;
};

void show_progress(const RowCounts& counts);

}  // namespace braid::write
