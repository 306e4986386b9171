#pragma once

// The plain records that shared memory holds for each leaf or row.

#include "braid/pg/unsafe/insert_count.hpp"

namespace braid::write {

// How far a leaf has grown. LeafGrowth is the only user.
struct LeafExtent {
    pg_atomic_uint32 pages_in_use{};    // up to the last one that got a row from this write
    pg_atomic_uint32 pages_promised{};  // the size that some writer has set out to reach
    pg_atomic_flag is_growing_ahead{};

    LeafExtent() {
        pg_atomic_init_u32(&pages_in_use, 0);
        pg_atomic_init_u32(&pages_promised, 0);
        pg_atomic_init_flag(&is_growing_ahead);
    }
};

// The table statistics that workers hand to the leader.
struct LeafStatistics {
    pg::InsertCount heap;
    pg::InsertCount toast;
};

// What became of one row of a round. Its writer sets it, and the leader reads it once the workers have gone.
struct RowOutcome {
    ItemPointerData place;  // invalid if the row was not stored
    bool needs_recheck;     // it may violate a deferrable key
};

}  // namespace braid::write
