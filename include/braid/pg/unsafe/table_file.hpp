#pragma once

// Writes to a table's file past the buffer pool, as the server's own table rewrite does. Only for a file that is new in
// this transaction, or temporary: after a crash nobody reads it, so its pages may reach the disk before their WAL.

#include "braid/pg/server.hpp"

namespace braid::pg {

// Appends finished pages, which lie side by side at an address fit for direct I/O. The file must end at `first`.
// `redo_before` is what GetRedoRecPtr() gave before the first of them was logged.
void append_to_file(Relation table, BlockNumber first, std::span<char> pages, XLogRecPtr redo_before);

}  // namespace braid::pg
