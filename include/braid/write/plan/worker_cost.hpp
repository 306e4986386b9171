// When a load is worth the cost of starting workers. An estimate alone never shows that.
#pragma once

#include "braid/pg/server.hpp"

namespace braid::write {

// How long the leader must take alone. It follows parallel_setup_cost.
double microseconds_worth_workers(size_t leaves);

// Whether stock is sure to take that long for a source, from what it scans whole and the rows that no filter drops.
bool is_sure_to_repay_workers(Plan* source, size_t leaves);

}  // namespace braid::write
