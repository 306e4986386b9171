#pragma once

#include "braid/pg/server.hpp"

namespace braid::backfill {

// Both return early when the process is woken, and raise a pending cancel. A negative timeout is none.
void wait_for_latch(long timeout_ms);
void sleep_for(int64 microseconds);

// The first step of a background process.
void accept_signals();
void reload_settings_if_asked();

}  // namespace braid::backfill
