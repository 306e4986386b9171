#pragma once

// Reading and changing one row of the extension's tables, as of the latest commit.
//
// Every batch updates the same few rows. While an old snapshot keeps their dead versions, an index scan visits all of
// them, so a job would slow down as it goes. These functions go on from the version that the process saw last.

#include "braid/backfill/store.hpp"

namespace braid::backfill {

// A job, one of its streams, or one of that stream's slots.
struct RowKey {
    int job;
    int stream = -1;
    int slot = -1;
};

struct Change {
    const char* column;
    pg::Value value;
};

// A column that the installed version of the extension lacks reads as NULL, and is not written.
std::optional<pg::Row> read_row(RowKey key);
// As FOR UPDATE SKIP LOCKED.
std::optional<pg::Row> try_lock_row(RowKey key);
// The caller holds a lock that keeps others from changing the row. It must not change a column of an index.
void update_row(RowKey key, std::initializer_list<Change> changes);

std::optional<int> id_of_job(const char* name);

}  // namespace braid::backfill
