#pragma once

#include "braid/pg/server.hpp"

namespace braid::write {

// Where a leaf ends whose writers append whole pages to its file, in shared memory. A writer claims the next blocks,
// fills them in its own memory, and writes them when all earlier ones are there. So the file never has a hole, of which
// a reader could leave a stale page in the buffer pool. During a round nothing else may extend the file.
class NewFileEnd {
public:
    NewFileEnd();

    // A part-filled page for the caller to go on with, or InvalidBlockNumber. This comes first in each batch.
    BlockNumber take_open_page(Relation table);
    void leave_open_page(BlockNumber page);

    BlockNumber claim(Relation table, BlockNumber pages);
    void wait_for_blocks_before(BlockNumber first);
    void note_written(BlockNumber end);

    struct Range {
        BlockNumber first;
        BlockNumber end;
    };
    // For the leader once the workers have gone. Returns the blocks that the round has added.
    Range end_round();

private:
    slock_t mutex_{};
    ConditionVariable written_more_{};
    BlockNumber first_ = InvalidBlockNumber;  // of this round, once it has begun here
    BlockNumber claimed_ = InvalidBlockNumber;
    pg_atomic_uint32 written_{};
    uint32 open_count_ = 0;
    std::array<BlockNumber, 8> open_pages_{};
};

}  // namespace braid::write
