#include "braid/pg/memory.hpp"

#include <sys/statvfs.h>

namespace braid::pg {
namespace {

bool is_lack_of_resources(int sqlstate) {
    return ERRCODE_TO_CATEGORY(sqlstate) == ERRCODE_INSUFFICIENT_RESOURCES ||
           ERRCODE_TO_CATEGORY(sqlstate) == ERRCODE_SYSTEM_ERROR;
}

struct Space {
    uint64 free;
    uint64 total;
};

// Nothing for a system, or a kind of shared memory, that has no such small limit.
std::optional<Space> shared_memory_space() {
    struct statvfs space {};
    if (dynamic_shared_memory_type != DSM_IMPL_POSIX || statvfs("/dev/shm", &space) != 0 || space.f_blocks == 0) {
        return std::nullopt;
    }
    return Space{uint64{space.f_bavail} * space.f_frsize, uint64{space.f_blocks} * space.f_frsize};
}

constexpr uint64 kLeftForOthers = uint64{128} * 1024 * 1024;

}  // namespace

// The server reports a full /dev/shm as an error. dsm_create() holds no lock when it raises one, and leaves only a
// descriptor behind, which the resource owner frees. So this needs no subtransaction.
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

// An eighth, so that many statements which look at the same moment still leave room.
size_t shared_memory_allowance() {
    const std::optional<Space> space = shared_memory_space();
    if (!space) {
        return MaxAllocHugeSize / 8;
    }
    return (space->free - std::min({space->free, space->total / 2, kLeftForOthers})) / 8;
}

bool shared_memory_is_plentiful(size_t bytes) {
    const std::optional<Space> space = shared_memory_space();
    return !space || space->free >= bytes + kLeftForOthers;
}

}  // namespace braid::pg
