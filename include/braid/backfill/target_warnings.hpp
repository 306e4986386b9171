#pragma once

// What a stream does to its target that its user may not expect. braid.backfill_warnings() words it.

#include "braid/backfill/job.hpp"

namespace braid::backfill {

// As JSON: for each copied column that has a sequence in the target, the value that the sequence must reach.
pg::Value highest_ids_to_copy(const Stream& stream);
void warn_about_target(RowKey stream);

}  // namespace braid::backfill
