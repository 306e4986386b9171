#pragma once

#include "braid/backfill/source.hpp"

namespace braid::backfill {

// Checks a stream's statement, or its copy if `statement` is null, against the source. Returns the table that it
// writes, if that shows.
Oid check_action(const Source& source, Oid target, const char* statement);

// Runs the batch in a slot and marks it as done, all in the current transaction. Does nothing if another worker has
// taken it. Sets `range` as soon as it is known.
void run_batch(const Stream& stream, int slot, std::optional<KeyRange>* range);

}  // namespace braid::backfill
