#pragma once

#include "braid/pg/server.hpp"

namespace braid::pg {

// Logical decoding needs a record for each row, and a catalog's rows need invalidations.
bool allows_page_deletes(Relation table);

// Deletes rows a page at a time, under one lock. It takes only a row from a committed transaction that nobody has
// locked or changed, and that has no value out of line. The rows were visible to the statement, and no other writer has
// them in hand. Returns the count, and makes the places of those rows invalid.
size_t delete_plain_rows(Relation table, std::span<ItemPointerData> rows, CommandId command);

}  // namespace braid::pg
