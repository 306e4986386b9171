// Leaves parallel mode for one call. On 15 and 16 an abort ends the workers only if the transaction is in that mode,
// so every way out of the call enters it again: a return, an error, and an exit of the process.

#include "braid/pg/unsafe/parallel_mode.hpp"

namespace braid::pg {
namespace {

int levels_left = 0;

void enter_again(int /*code*/, Datum /*argument*/) {
    for (; levels_left > 0; --levels_left) {
        EnterParallelMode();
    }
}

// ExitParallelMode() asserts that no parallel context exists, so the server's list of them is empty for that moment.
// The list's head is private, but CreateParallelContext() puts a new context right behind it.
void leave_every_level() {
    static dlist_node* head = nullptr;
    if (head == nullptr) {
        ParallelContext* probe = CreateParallelContext("postgres", "none", 0);
        head = probe->node.prev;
        DestroyParallelContext(probe);
    }

    const dlist_node contexts = std::exchange(*head, {head, head});
    for (; IsInParallelMode(); ++levels_left) {
        ExitParallelMode();
    }
    *head = contexts;
}

}  // namespace

void outside_parallel_mode(void (*call)(const void*), const void* argument) {
    Assert(IsInParallelMode() && levels_left == 0);
    // FATAL skips PG_FINALLY. This runs before the callback that aborts the transaction, which is older.
    static bool exit_is_covered = false;
    if (!std::exchange(exit_is_covered, true)) {
        before_shmem_exit(enter_again, 0);
    }
    leave_every_level();
    PG_TRY();
    { call(argument); }
    PG_FINALLY();
    { enter_again(0, 0); }
    PG_END_TRY();
}

}  // namespace braid::pg
