#pragma once

#include <cstddef>

#include "braid/policy/dispatcher.hpp"

namespace braid::settings {

enum class OnFallback : int { Silent, Log, Notice, Error };
enum class FallbackScope : int { Loads, All };

extern bool enable_write;
extern bool enable_append;
extern bool enable_exchange;
extern bool force;
// Set while loads are known to be large enough for the whole pipeline from their first row.
extern bool expects_bulk_loads;

extern int max_backfill_workers;

// Processes that may write, the leader included.
int writers();
size_t write_mem_bytes();
policy::Routing write_routing();
OnFallback on_fallback();
FallbackScope fallback_scope();

void define();

}  // namespace braid::settings
