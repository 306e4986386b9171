#pragma once

#include "braid/pg/server.hpp"

namespace braid::pg::deadlock_watch {

// A statement's watch may begin and end within a transaction's.
enum class Span : uint8_t { Statement, Transaction };

// The server looks for a deadlock once, when a wait has lasted deadlock_timeout, and ends the process that finds one.
// Between these calls this process looks as soon as it waits, and again and again. So it is the one to be ended.
void start(Span span = Span::Statement);
// Also after an error.
void stop(Span span = Span::Statement);

}  // namespace braid::pg::deadlock_watch
