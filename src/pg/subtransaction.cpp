#include "braid/pg/subtransaction.hpp"

namespace braid::pg {
namespace {

// While activities are tracked, any rollback takes the session's command, such as a COPY, out of the progress views.
void roll_back_keeping_progress() {
    const bool tracked = std::exchange(pgstat_track_activities, false);
    RollbackAndReleaseCurrentSubTransaction();
    pgstat_track_activities = tracked;
}

}  // namespace

ErrorData* try_in_subtransaction(void (*body)(void*), void* argument) {
    MemoryContext memory = CurrentMemoryContext;
    ResourceOwner owner = CurrentResourceOwner;
    ErrorData* volatile error = nullptr;

    // Two, because the server asserts that it never rolls back into a transaction that is committing, as one is when
    // its deferred triggers run.
    BeginInternalSubTransaction(nullptr);
    BeginInternalSubTransaction(nullptr);
    MemoryContextSwitchTo(memory);
    PG_TRY();
    {
        body(argument);
        ReleaseCurrentSubTransaction();
    }
    PG_CATCH();
    {
        MemoryContextSwitchTo(memory);
        error = CopyErrorData();
        FlushErrorState();
        roll_back_keeping_progress();
    }
    PG_END_TRY();
    ReleaseCurrentSubTransaction();
    MemoryContextSwitchTo(memory);
    CurrentResourceOwner = owner;
    return error;
}

}  // namespace braid::pg
