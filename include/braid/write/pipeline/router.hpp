#pragma once

#include "braid/pg/bound_search.hpp"
#include "braid/write/pipeline/leaf_locks.hpp"

namespace braid::write {

// Finds the lane for a row. Unlike the server's routing it opens no leaf, so only a leaf's writers pay for that.
class Router {
public:
    // A leaf that was attached after the survey.
    static constexpr LaneId kNoLane = -1;

    // `estate` lends its partition directory and per-tuple memory.
    Router(std::span<const LeafFacts> leaves, LeafLocks* locks, ResultRelInfo* target, EState* estate);

    LaneId route(TupleTableSlot* row);
    // kNoLane if the survey did not see that leaf.
    [[nodiscard]] LaneId lane_of(Oid leaf) const { return lane_of(leaves_, leaf); }
    static LaneId lane_of(std::span<const LeafFacts> leaves, Oid leaf);
    [[nodiscard]] LaneId lanes() const { return static_cast<LaneId>(leaves_.size()); }
    void close();

private:
    struct Level;

    struct Child {
        bool known;
        LaneId lane;
        Level* level;  // set when the child is partitioned itself
    };

    struct Level {
        Relation table;
        PartitionKey key;
        PartitionDesc partitions;
        pg::BoundSearch search;
        List* key_expressions;
        AttrMap* from_target;  // null when the layout is the target's
        TupleTableSlot* converted;
        std::span<Child> children;
        ResultRelInfo* as_default;  // set for a default partition, whose bounds a concurrent ATTACH can narrow
    };

    Level* open_level(Relation table, bool is_default);
    int find_partition(Level* level, TupleTableSlot* row);
    void resolve(Level* level, int partition);
    [[noreturn]] void raise_no_partition(TupleTableSlot* row);

    std::span<const LeafFacts> leaves_;
    LeafLocks* locks_;
    ResultRelInfo* target_;
    EState* estate_;
    Level* top_ = nullptr;  // null when the target is not partitioned
    List* lower_levels_ = NIL;
};

}  // namespace braid::write
