// Starts a scan of a parallel plan in a worker that is already running, which the server does only at the worker's
// start.
#pragma once

#include "braid/pg/server.hpp"

namespace braid::pg {

// Whether the plan consists only of the scans that start_late() knows.
bool can_start_late(Plan* plan);

// `contents` is the table of contents of the plan's shared memory.
PlanState* start_late(Plan* plan, EState* estate, int flags, shm_toc* contents);

// The shared position of a parallel sequential scan of a heap, whether or not this process has started it.
ParallelBlockTableScanDesc shared_block_scan(const Plan* scan, shm_toc* contents);

}  // namespace braid::pg
