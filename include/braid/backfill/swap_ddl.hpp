#pragma once

#include "braid/pg/server.hpp"

namespace braid::backfill {

// Runs one of a swap's statements without the scans that would validate it. The caller has found the rows of the new
// table to be those of the old one, for which the same constraints and bounds were valid.
void run_swap_statement(const char* statement);

}  // namespace braid::backfill
