// The server reports a full /dev/shm as an error, and an error may normally be survived only by rolling a
// subtransaction back. dsm_create() holds no lock when it raises one, and leaves only a descriptor behind, which a
// resource owner frees. So this catches the error without a subtransaction.

#include "braid/pg/unsafe/try_segment.hpp"

namespace braid::pg {
namespace {

bool is_lack_of_resources(int sqlstate) {
    return ERRCODE_TO_CATEGORY(sqlstate) == ERRCODE_INSUFFICIENT_RESOURCES ||
           ERRCODE_TO_CATEGORY(sqlstate) == ERRCODE_SYSTEM_ERROR;
}

}  // namespace

dsm_segment* try_create_segment(size_t size, size_t headroom, const char** failure) {
    Assert(InterruptHoldoffCount == 0);
    MemoryContext context = CurrentMemoryContext;
    ResourceOwner owner = CurrentResourceOwner;
    ResourceOwner attempt = ResourceOwnerCreate(owner, "braid segment");
    dsm_segment* volatile segment = nullptr;
    ErrorData* volatile error = nullptr;

    CurrentResourceOwner = attempt;
    PG_TRY();
    {
        if (headroom > 0) {
            dsm_create(headroom, 0);
        }
        segment = dsm_create(size, 0);
        dsm_pin_mapping(segment);
    }
    PG_CATCH();
    {
        MemoryContextSwitchTo(context);
        error = CopyErrorData();
        FlushErrorState();
    }
    PG_END_TRY();
    CurrentResourceOwner = owner;
    ResourceOwnerRelease(attempt, RESOURCE_RELEASE_BEFORE_LOCKS, false, false);
    ResourceOwnerRelease(attempt, RESOURCE_RELEASE_LOCKS, false, false);
    ResourceOwnerRelease(attempt, RESOURCE_RELEASE_AFTER_LOCKS, false, false);
    ResourceOwnerDelete(attempt);

    if (error == nullptr) {
        dsm_unpin_mapping(segment);
        return segment;
    }
    if (!is_lack_of_resources(error->sqlerrcode)) {
        ReThrowError(error);
    }
    *failure = error->message;
    return nullptr;
}

}  // namespace braid::pg
