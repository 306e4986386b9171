#pragma once

#include "braid/write/leaf_growth.hpp"
#include "braid/write/leaf_locks.hpp"

namespace braid::write {

struct OpenLeaf {
    LaneId lane;
    MemoryContext memory;
    ResultRelInfo info;
    TupleTableSlot* slot;
    TupleConversionMap* from_target;  // null when the layout is the target's
    bool check_bounds_first;          // as routing does for a default partition
    bool check_bounds_last;           // as the server does for a leaf that is named directly, or has a BEFORE trigger
    List* arbiters;
    bool toast_is_ready;
    OpenToast toast;
    LeafGrowth growth;
    // Where in `info` the indexes of SortedIndexes are. The server's routine skips them.
    std::array<int, kMostSortedIndexes> sorted_positions;
    size_t sorted_count;
    size_t late_count;  // indexes that it skips too, because the leader builds them

    [[nodiscard]] Relation table() const { return info.ri_RelationDesc; }
};

// The leaves that one process has open. Their number is capped, because each takes memory.
class OpenLeaves {
public:
    OpenLeaves(SharedLoad* load, WriterId writer, LeafLocks* locks, ResultRelInfo* target, EState* estate);

    // The leaf that get() would close to make room, if any.
    [[nodiscard]] OpenLeaf* displaced_by(LaneId lane) const;
    // Null when the leaf has changed since the survey and is no longer fit for writers.
    OpenLeaf* get(LaneId lane);
    [[nodiscard]] std::span<OpenLeaf*> all() const { return ring_.first(std::min(opened_, ring_.size())); }
    [[nodiscard]] BufferAccessStrategy buffer_ring() const { return buffer_ring_; }
    void prepare_toast(OpenLeaf* leaf);
    // After an insert that may have toasted, which locks the TOAST table once more for each value.
    static void drop_toast_locks(const OpenLeaf* leaf);
    void close_all();

private:
    OpenLeaf* open(LaneId lane);
    void close(OpenLeaf* leaf);

    SharedLoad* load_;
    BufferAccessStrategy buffer_ring_;
    LeafLocks* locks_;
    ResultRelInfo* target_;
    EState* estate_;
    MemoryContext memory_;
    std::span<OpenLeaf*> by_lane_;
    std::span<OpenLeaf*> ring_;  // in the order of opening
    size_t opened_ = 0;
};

// Runs `body` so that what the executor prepares on first use goes into the leaf's memory, and is freed with it.
template <typename Body>
void in_leaf_memory(const OpenLeaf* leaf, EState* estate, Body body) {
    MemoryContext statement_memory = std::exchange(estate->es_query_cxt, leaf->memory);
    body();
    estate->es_query_cxt = statement_memory;
}

}  // namespace braid::write
