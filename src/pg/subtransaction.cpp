#include "braid/pg/subtransaction.hpp"

#include "braid/pg/unsafe/command_progress.hpp"

namespace braid::pg {

bool inside_trigger() {
    LOCAL_FCINFO(call, 0);
    InitFunctionCallInfoData(*call, nullptr, 0, InvalidOid, nullptr, nullptr);
    return DatumGetInt32(pg_trigger_depth(call)) > 0;
}

ErrorData* catch_in_subtransaction(int levels, void (*body)(void*), void* argument) {
    MemoryContext memory = CurrentMemoryContext;
    ResourceOwner owner = CurrentResourceOwner;
    ErrorData* volatile error = nullptr;

    for (int level = 0; level < levels; ++level) {
        BeginInternalSubTransaction(nullptr);
    }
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
    for (int level = 1; level < levels; ++level) {
        ReleaseCurrentSubTransaction();
    }
    MemoryContextSwitchTo(memory);
    CurrentResourceOwner = owner;
    return error;
}

ErrorData* try_in_subtransaction(void (*body)(void*), void* argument) {
    ErrorData* error = catch_in_subtransaction(2, body, argument);
    if (error != nullptr && (ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_OPERATOR_INTERVENTION ||
                             ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_TRANSACTION_ROLLBACK)) {
        ReThrowError(error);
    }
    return error;
}

}  // namespace braid::pg
