#pragma once

#include "braid/pg/open_toast.hpp"
#include "braid/pg/unsafe/btree_pages.hpp"
#include "braid/write/apply/leaf_growth.hpp"
#include "braid/write/pipeline/leaf_locks.hpp"

namespace braid::write {

struct OpenLeaf {
    LaneId lane;
    MemoryContext memory;
    ResultRelInfo info;
    TupleTableSlot* slot;
    TupleConversionMap* from_target;  // null when the layout is the target's
    bool check_bounds_first;          // as routing does for a default partition
    bool check_bounds_last;           // as the server does for a leaf that is named directly, or has a BEFORE trigger
    bool fires_triggers;              // BEFORE each row
    bool checks_rows;                 // unless the leader has done so
    List* arbiters;                   // its own indexes for those of the target
    List* foreign_keys;               // for KeyChecks
    bool toast_is_ready;
    pg::OpenToast toast;
    LeafGrowth growth;
    // Where in `info` the indexes are that get their entries in sorted runs.
    std::array<int, kMostSortedIndexes> sorted_positions;
    size_t sorted_count;
    std::array<pg::EntryKeys, kMostSortedIndexes> sorted_keys;
    bool has_row_by_row_indexes;

    [[nodiscard]] Relation table() const { return info.ri_RelationDesc; }
};

// The leaves that one writer has open. In a load their number is capped, because each takes memory. A change
// keeps all open, as on stock.
class OpenLeaves {
public:
    struct Setup {
        const WritePlan& plan;
        const WriteTarget& target;
        std::span<const LeafFacts> leaves;
        std::span<LeafExtent> extents;
        std::span<LeafStatistics> statistics;
        List* policies;  // in the target's layout
        BufferAccessStrategy buffer_ring;
        LeafLocks* locks;
        ResultRelInfo* root;
        EState* estate;
    };

    explicit OpenLeaves(const Setup& setup);

    // The leaf that open() would close to make room, if any.
    [[nodiscard]] OpenLeaf* displaced_by(LaneId lane) const;
    // False when the leaf has changed since the survey and is no longer fit for writers.
    bool open(LaneId lane);
    OpenLeaf* operator[](LaneId lane) const {
        Assert(by_lane_[lane] != nullptr);
        return by_lane_[lane];
    }
    [[nodiscard]] std::span<OpenLeaf*> all() const { return in_order_.first(std::min(opened_, in_order_.size())); }
    // Sets up another ResultRelInfo for an open leaf, and returns its map from the target's layout.
    TupleConversionMap* init_info(ResultRelInfo* info, Relation table) const;
    [[nodiscard]] BufferAccessStrategy buffer_ring() const { return setup_.buffer_ring; }

    void prepare_toast(OpenLeaf* leaf);
    // After an insert that may have toasted, which locks the TOAST table once more for each value.
    static void drop_toast_locks(const OpenLeaf* leaf);
    // Writing a row reads its out-of-line values from their TOAST tables, and nothing may be first opened while the
    // worker's number is hidden. So this opens them, until the next call closes them.
    void open_toast_sources(TupleTableSlot* row);
    void close_toast_sources();

    void close_all();

private:
    OpenLeaf* make_leaf(LaneId lane, MemoryContext memory);
    void prepare_policies(OpenLeaf* leaf) const;
    void open_indexes(OpenLeaf* leaf) const;
    void close(OpenLeaf* leaf);

    Setup setup_;
    MemoryContext memory_;
    std::span<OpenLeaf*> by_lane_;
    std::span<OpenLeaf*> in_order_;  // of opening, wrapping round
    size_t opened_ = 0;
    List* toast_sources_ = NIL;
};

}  // namespace braid::write
