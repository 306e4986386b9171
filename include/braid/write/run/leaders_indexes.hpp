#pragma once

#include "braid/write/pipeline/leaf_locks.hpp"

namespace braid::write {

// Adds the entries that writers leave to the leader (IndexUpkeep::by_leader), outside parallel mode.
class LeadersIndexes {
public:
    LeadersIndexes(const LeafLocks* locks, size_t lanes, EState* estate);

    // Returns the indexes whose deferrable constraint the stored row may violate.
    List* add_entries(LaneId lane, Relation table, TupleTableSlot* row, pg::NewEntries entries);
    void close();

private:
    const LeafLocks* locks_;
    EState* estate_;
    std::span<ResultRelInfo*> leaves_;  // apart from ModifyTable's, which must keep all of a leaf's indexes
};

}  // namespace braid::write
