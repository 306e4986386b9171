#pragma once

#include "braid/pg/server.hpp"

// Lets the workers of a parallel context fail to start without failing the statement. A worker has started once it
// calls report_start(), and must leave everything that it shares with others untouched until then.
namespace braid::pg::worker_start {

// Of the memory in the context's segment that the functions below share.
size_t shared_size(const ParallelContext* context);
void create_shared(const ParallelContext* context, void* memory);

// In place of LaunchParallelWorkers().
void launch(ParallelContext* context, void* memory);
// Waits until every launched worker has started or gone, and returns how many started. The server's own waits would
// not end for one that never does, so this comes before them.
int wait_for_all(ParallelContext* context, void* memory);

void report_start(void* memory);

}  // namespace braid::pg::worker_start
