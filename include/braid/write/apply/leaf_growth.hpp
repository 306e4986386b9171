#pragma once

#include "braid/write/shared/leaf_state.hpp"

namespace braid::write {

// Grows a leaf some pages at a time, ahead of its writers, who then find the pages in the free space map.
//
// Left to itself, version 15 takes the extension lock for every page, and writers spend their time handing it over.
// Later versions give each writer a long stretch of its own, which spreads rows of one moment over many pages.
class LeafGrowth {
public:
    LeafGrowth() = default;
    // `is_shared` says that any writers may be inside the leaf's lane at once.
    LeafGrowth(Relation table, LeafExtent* extent, bool is_shared, BufferAccessStrategy ring)
        : table_(table),
          extent_(extent),
          is_shared_(is_shared),
          ring_(ring),
          pages_at_opening_(RelationGetNumberOfBlocks(table)) {}

    void before_insert(size_t bytes);
    void after_insert(std::span<TupleTableSlot*> rows);
    // Growing takes as long as many batches. Outside the lane, it does not keep the other writers waiting.
    void between_batches();

private:
    [[nodiscard]] BlockNumber slack_for(BlockNumber pages_in_use) const;
    // Does nothing if that would add fewer than `least_pages`.
    void grow_to(uint64 wanted, BlockNumber least_pages);
    void leave_stale_page(BlockNumber pages_in_use);

    Relation table_ = nullptr;
    LeafExtent* extent_ = nullptr;
    bool is_shared_ = false;
    BufferAccessStrategy ring_ = nullptr;
    BlockNumber pages_at_opening_ = 0;
};

}  // namespace braid::write
