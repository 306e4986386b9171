#pragma once

#include "braid/pg/unsafe/heap_pages.hpp"
#include "braid/write/shared/leaf_state.hpp"

namespace braid::write {

// Adds a batch to the end of a leaf that other sessions can see, in whole pages. The file grows once for the batch, and
// each page is locked and logged once, with no look at the free space map.
class LeafGrowth {
public:
    LeafGrowth() = default;
    LeafGrowth(Relation table, bool has_new_file, LeafExtent* extent, BufferAccessStrategy ring)
        : table_(table), has_new_file_(has_new_file), extent_(extent), ring_(ring) {}

    // False for as long as the leaf has free space for a row of this length, which the server's own insert finds.
    bool must_grow_for(size_t row_bytes);

    // The rows are from prepare_for_heap().
    void append(std::span<HeapTuple> rows);

private:
    // Returns how many of the rows it has stored.
    size_t append_run(const pg::PageFilling& filling, std::span<HeapTuple> rows);

    Relation table_ = nullptr;
    bool has_new_file_ = false;
    LeafExtent* extent_ = nullptr;
    BufferAccessStrategy ring_ = nullptr;
};

}  // namespace braid::write
