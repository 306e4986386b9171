#pragma once

#include "braid/write/report/bulk_writes.hpp"

namespace braid::write {

void install_write_stats();

// Does nothing unless the library was preloaded.
void add_to_write_stats(const BulkWrite& write);

}  // namespace braid::write
