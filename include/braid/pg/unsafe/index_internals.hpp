#pragma once

// Ways into an index that bypass the routines which the server offers.

#include "braid/pg/server.hpp"

namespace braid::pg {

// Makes ExecInsertIndexTuples() pass over one of an open table's indexes, as it does over one that a concurrent build
// has not made ready. The caller must add the entries in another way.
inline void skip_index_in_executor(ResultRelInfo* table, int position, bool skips = true) {
    table->ri_IndexRelationInfo[position]->ii_ReadyForInserts = !skips;
}

enum class IndexedRows : bool { None, All };

// Fills an index that has a new, empty file, with workers of its own unless this is in parallel mode. This follows
// index_build(), with two differences. It runs as the current user, as index inserts do. And it does not store the
// table's size in the catalog, which no rollback would take back. Broken HOT chains need no mark, since the table's
// file is new and no older snapshot can see into it.
void fill_new_index_file(Relation table, Relation index, IndexedRows rows);

}  // namespace braid::pg
