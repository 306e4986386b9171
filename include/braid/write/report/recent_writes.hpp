#pragma once

#include "braid/write/report/bulk_writes.hpp"

namespace braid::write {

void add_to_recent_writes(const BulkWrite& write);

}  // namespace braid::write
