#pragma once

// Puts rows on heap pages without the heap's own routines. This follows heap_multi_insert(), and writes the same
// WAL records, so recovery, standbys and logical decoding need nothing of pg_braid.

#include "braid/pg/server.hpp"

namespace braid::pg {

// Gives a row the header of a new one. Returns it, or a toasted copy. The caller has opened what multi_insert() needs.
HeapTuple prepare_for_heap(Relation table, HeapTuple row, CommandId command, int options);

constexpr size_t kMostRunPages = 40;

// What the functions below share. Rows are from prepare_for_heap(), and get their place in t_self.
struct PageFilling {
    Relation table;
    bool is_frozen;
    size_t space_to_leave;  // for the fillfactor
    HeapTuple last_row;     // after whose record logical decoding forgets the TOAST chunks

    PageFilling(Relation target, int options, HeapTuple last);

    // Adds as many as fit to a page that is in the file, through the buffer pool. Returns that count.
    [[nodiscard]] size_t add_to_page(BlockNumber block, std::span<HeapTuple> rows, BufferAccessStrategy ring) const;
    // Divides the first rows among as many empty pages as they need and `pages` has. Returns that count.
    size_t divide(std::span<HeapTuple> rows, std::span<std::span<HeapTuple>> pages) const;

    // For a pinned page that has just been added to the file. False if another session has begun to use it.
    [[nodiscard]] bool fill_if_new(Buffer buffer, std::span<HeapTuple> rows) const;

    // Makes and logs a page in private memory, ready to be written. Only for a file that no other session can reach.
    void make_page(char* page, BlockNumber block, std::span<HeapTuple> rows) const;
};

}  // namespace braid::pg
