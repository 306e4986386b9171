#pragma once

// The plain records that shared memory holds for each leaf or row.

#include "braid/pg/unsafe/row_counts.hpp"
#include "braid/policy/dispatcher.hpp"

namespace braid::write {

// Where a leaf's next rows go. LeafGrowth is the only user.
struct LeafExtent {
    pg_atomic_uint32 is_full{};    // the free space that it had is used up
    pg_atomic_uint32 open_page{};  // that the last batch left part-filled, if no writer has taken it

    LeafExtent() {
        pg_atomic_init_u32(&is_full, 0);
        pg_atomic_init_u32(&open_page, InvalidBlockNumber);
    }
};

// The table statistics that workers hand to the leader.
struct LeafStatistics {
    pg::RowCounts heap;
    pg::RowCounts toast;
};

// What became of one row of a round. Its writer sets it, and the leader reads it once the workers have gone.
struct RowOutcome {
    ItemPointerData place;  // invalid if the row was not stored
    bool needs_recheck;     // it may violate a deferrable key
};

enum class Change : uint8_t {
    None,  // unless the row has a place, and so was inserted
    Updated,
    Deleted,
    Moved,
    ForStock,  // ModifyTable must take the source's row, as when another transaction has changed the target's
};

// What an attempt adds to a RowOutcome.
struct ChangeOutcome {
    ItemPointerData old_place;
    Change change;
    pg::NewEntries entries;
    policy::LaneId moved_to;
};

// What an attempt's writers have done, for EXPLAIN.
struct ChangeCounts {
    uint64 source_rows;
    uint64 inserted;
    uint64 updated;
    uint64 deleted;
    uint64 conflicts;
    uint64 filtered_conflicts;

    void add(const ChangeCounts& more) {
        *this = {source_rows + more.source_rows, inserted + more.inserted,
                 updated + more.updated,         deleted + more.deleted,
                 conflicts + more.conflicts,     filtered_conflicts + more.filtered_conflicts};
    }
};

}  // namespace braid::write
