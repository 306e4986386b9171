#include "braid/pg/unsafe/command_counter.hpp"

#include "braid/pg/unsafe/parallel_mode.hpp"
#include "braid/pg/unsafe/worker_writes.hpp"

namespace braid::pg {

CommandId start_unused_command() {
    Assert(!IsInParallelMode());
    CommandCounterIncrement();
    return GetCurrentCommandId(false);
}

void start_unused_command_after_toasting() {
    outside_parallel_mode([] { call_as_if_leader(CommandCounterIncrement); });
}

void catch_up_with_command(CommandId latest) {
    while (start_unused_command() < latest) {
        GetCurrentCommandId(true);
    }
}

}  // namespace braid::pg
