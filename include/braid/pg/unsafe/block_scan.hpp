#pragma once

#include "braid/pg/server.hpp"

namespace braid::pg {

// Takes all remaining blocks of a parallel scan away, so that each participant stops after those that it has claimed.
// table_block_parallelscan_nextpage() claims by adding to the same counter. Call this only when no more rows are
// wanted.
inline void end_block_scan(ParallelBlockTableScanDesc scan) {
    pg_atomic_fetch_add_u64(&scan->phs_nallocated, scan->phs_nblocks);
}

}  // namespace braid::pg
