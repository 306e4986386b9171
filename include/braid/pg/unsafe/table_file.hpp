#pragma once

#include "braid/pg/server.hpp"

// Ways to grow a table by many pages at once.
namespace braid::pg {

// If adding more than this fails, empty pages may stay in the pool, and would hide what append_to_file() writes there.
constexpr size_t kMostPagesToWrite = 8;

// Appends zeroed pages, at least one and at most as many as there is room for, and returns them pinned and unlocked.
std::span<Buffer> add_empty_pages(Relation table, BufferAccessStrategy ring, std::span<Buffer> room);

// This goes past the buffer pool, as the server's own table rewrite does. It is only for a file that is new in this
// transaction, or temporary: after a crash nobody reads that, so its pages may reach the disk before their WAL.
//
// Appends finished pages, which lie side by side at an address fit for direct I/O. The file must end at `first`.
// `redo_before` is what GetRedoRecPtr() gave before the first of them was logged.
void append_to_file(Relation table, BlockNumber first, std::span<char> pages, XLogRecPtr redo_before);

}  // namespace braid::pg
