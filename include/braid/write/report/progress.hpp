#pragma once

#include "braid/pg/server.hpp"

// What braid.write_progress shows: a slot for each backend in the server's main shared memory.
namespace braid::write::progress {

// Stands for the slot when the library was not preloaded.
constexpr int kNoSlot = -1;

void install();

// The slot is shown until the leader detaches from `segment`, however that comes about.
int begin(Oid target, dsm_segment* segment, uint64 rows_so_far);
void add_rows(int slot, uint64 rows);
// Writers are numbered from 0 in the order of joining, anew in each round.
void count_writer(int slot, int writer);

}  // namespace braid::write::progress
