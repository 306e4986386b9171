#include "braid/pg/subtransaction.hpp"

#include "braid/pg/unsafe/command_progress.hpp"

namespace braid::pg {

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
        without_command_progress(RollbackAndReleaseCurrentSubTransaction);
    }
    PG_END_TRY();
    ReleaseCurrentSubTransaction();
    MemoryContextSwitchTo(memory);
    CurrentResourceOwner = owner;
    if (error != nullptr && (ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_OPERATOR_INTERVENTION ||
                             ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_TRANSACTION_ROLLBACK)) {
        ReThrowError(error);
    }
    return error;
}

}  // namespace braid::pg
