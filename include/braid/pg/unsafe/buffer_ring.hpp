#pragma once

#include "braid/pg/server.hpp"

namespace braid::pg {

// Stock's COPY writes through a small ring of buffers, which keeps it from emptying the cache. The server makes such a
// ring only in private memory, and on 15 only in one size. A load's rings must outlast its workers, or each round would
// take fresh buffers.
//
// So this mirrors the start of the server's private BufferAccessStrategyData. The rest of that struct is a few counters
// and an array of buffer numbers, which all start at zero.
struct BufferRing {
    BufferAccessStrategyType type;
    int buffers;

    static size_t size_for(int buffers) {
        constexpr size_t kRoomForCounters = 64;
        return MAXALIGN(sizeof(BufferRing) + kRoomForCounters + buffers * sizeof(Buffer));
    }

    static void create(BufferAccessStrategy memory, int buffers) {
        std::memset(memory, 0, size_for(buffers));
        new (memory) BufferRing{BAS_BULKWRITE, buffers};
#if PG_VERSION_NUM >= 160000
        Assert(GetAccessStrategyBufferCount(memory) == buffers);
#endif
    }
};

}  // namespace braid::pg
