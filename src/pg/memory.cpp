#include "braid/pg/memory.hpp"

#include <sys/statvfs.h>

namespace braid::pg {
namespace {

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
