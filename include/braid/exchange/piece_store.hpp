#pragma once

#include "braid/buffer/destination_buffers.hpp"
#include "braid/pg/server.hpp"

namespace braid::exchange {

// Where some rows of one bucket are. Each piece begins with the place of the one before it.
struct PiecePlace {
    uint64 address;  // in memory, or in its writer's file
    uint32 bytes;    // 0 for no piece
    bool is_in_file;
};

// What one participant has stored.
struct StoreTotals {
    uint64 last_slab;  // each slab begins with the address of the one before
    uint64 memory_bytes;
    uint64 file_bytes;
};

// Keeps pieces where every participant can read them: in shared memory up to a budget, and then in one temporary file
// for each writer. Nothing is read before all writers have called end_writing().
class PieceStore {
public:
    // Without `files` there is only one participant, and all is private to it.
    PieceStore(SharedFileSet* files, dsa_area* area, std::span<StoreTotals> totals);

    void begin_writing(int participant, size_t memory_budget);
    PiecePlace write(const buffer::Pending& rows, const PiecePlace& previous);
    void end_writing();

    struct Piece {
        PiecePlace previous;
        buffer::Segment rows;
    };
    // Valid until `scratch` is used again.
    Piece* read(int writer, const PiecePlace& place, StringInfo scratch);
    PiecePlace place_before(int writer, const PiecePlace& place);

    void close_files();
    // Of all participants, once none is running.
    void free_memory();

private:
    std::optional<uint64> allocate(size_t bytes);
    [[nodiscard]] char* resolve(uint64 address) const;
    BufFile* file_of(int writer);
    void read_file(int writer, uint64 offset, void* destination, size_t bytes);

    SharedFileSet* files_;
    dsa_area* area_;
    std::span<StoreTotals> totals_;
    std::span<BufFile*> open_files_;
    MemoryContext memory_;
    int participant_ = 0;
    size_t budget_ = 0;
    size_t slab_used_ = 0;
    size_t slab_bytes_ = 0;
};

}  // namespace braid::exchange
