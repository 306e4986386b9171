#pragma once

#include "braid/pg/server.hpp"

namespace braid::pg::deadlock_watch {

// The server looks for a deadlock once, when a wait has lasted deadlock_timeout, and ends the process that finds one.
// Between these calls this process looks as soon as it waits, and again and again. So it is the one to be ended.
void start();
// Also after an error.
void stop();

}  // namespace braid::pg::deadlock_watch
