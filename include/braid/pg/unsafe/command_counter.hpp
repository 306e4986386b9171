#pragma once

// A VOLATILE function in SQL or PL/pgSQL advances the command counter before each statement. In parallel mode that is
// an error if the current command id has been used, and does nothing otherwise. So a write keeps it unused:
//
//   - Rows are stored under the statement's own command id, and the leader moves past that before any worker starts.
//   - toast_save_datum() uses the current id. The process that has toasted then moves on to the next id by itself.
//   - At the end the leader moves past every id that a worker has used.
//
// The processes' counters differ meanwhile. Only TOAST chunks bear those ids, and reading a chunk ignores its id.
// Nobody deletes one until the leader has caught up. The server still refuses any write that a function attempts.

#include "braid/pg/server.hpp"

namespace braid::pg {

// Makes the current command id an unused one, and returns it. Outside parallel mode.
CommandId start_unused_command();

// The same in parallel mode, after an insert that may have toasted.
void start_unused_command_after_toasting();

// For the leader once the workers have gone, with the latest command id that one of them reached.
void catch_up_with_command(CommandId latest);

}  // namespace braid::pg
