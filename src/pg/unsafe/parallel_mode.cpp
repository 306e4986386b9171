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

bool exit_is_covered = false;

void notice_temporary_schema(XactEvent event, void* /*argument*/) {
    static bool is_noticed = false;
    Oid schema = InvalidOid;
    Oid toast_schema = InvalidOid;
    GetTempNamespaceState(&schema, &toast_schema);
    if (event == XACT_EVENT_COMMIT && OidIsValid(schema) && !std::exchange(is_noticed, true)) {
        exit_is_covered = false;
    }
}

// FATAL skips PG_FINALLY. Exit callbacks run newest first, and ours must precede the two that abort the transaction.
// One is as old as the session. The other comes with the commit that makes the session's temporary schema.
void cover_exit() {
    static bool is_watching = false;
    if (!std::exchange(is_watching, true)) {
        RegisterXactCallback(notice_temporary_schema, nullptr);
    }
    before_shmem_exit(enter_again, 0);
    exit_is_covered = true;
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
    if (!exit_is_covered) {
        cover_exit();
    }
    leave_every_level();
    PG_TRY();
    { call(argument); }
    PG_FINALLY();
    { enter_again(0, 0); }
    PG_END_TRY();
}

}  // namespace braid::pg
