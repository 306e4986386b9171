#pragma once

#include "braid/backfill/job.hpp"

namespace braid::backfill {

// Turns the text of a stream_order into steps, or raises an error that names the place.
std::span<policy::Step> resolve_order(const char* text, std::span<const Stream> streams);

}  // namespace braid::backfill
