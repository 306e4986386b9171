#include "braid/pg/memory.hpp"

#include <sys/statvfs.h>

namespace braid::pg {
namespace {

bool is_lack_of_resources(int sqlstate) {
    return ERRCODE_TO_CATEGORY(sqlstate) == ERRCODE_INSUFFICIENT_RESOURCES ||
           ERRCODE_TO_CATEGORY(sqlstate) == ERRCODE_SYSTEM_ERROR;
}

// While activities are tracked, any rollback takes the session's command, such as a COPY, out of the progress views.
void roll_back_keeping_progress() {
    const bool tracked = std::exchange(pgstat_track_activities, false);
    RollbackAndReleaseCurrentSubTransaction();
    pgstat_track_activities = tracked;
}

}  // namespace

dsm_segment* try_create_segment(size_t size, size_t headroom, const char** failure) {
    MemoryContext context = CurrentMemoryContext;
    ResourceOwner owner = CurrentResourceOwner;
    dsm_segment* volatile segment = nullptr;
    ErrorData* volatile error = nullptr;

    // The server reports a full /dev/shm as an error, and only a subtransaction may swallow one. It is rolled back
    // on success too, because committing it would advance the command counter in mid-statement.
    BeginInternalSubTransaction(nullptr);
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
    roll_back_keeping_progress();
    MemoryContextSwitchTo(context);
    CurrentResourceOwner = owner;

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

// A system with no /dev/shm has no such small limit.
bool shared_memory_is_plentiful(size_t bytes) {
    constexpr uint64 kLeftForOthers = uint64{128} * 1024 * 1024;
    struct statvfs space {};
    return statvfs("/dev/shm", &space) != 0 || uint64{space.f_bavail} * space.f_frsize >= bytes + kLeftForOthers;
}

}  // namespace braid::pg
