#include "braid/write/apply/leaf_growth.hpp"

#include "braid/pg/unsafe/table_file.hpp"

namespace braid::write {

bool LeafGrowth::must_grow_for(size_t row_bytes) {
    if (pg_atomic_read_u32(&extent_->is_full) != 0) {
        return true;
    }
    const size_t wanted = MAXALIGN(row_bytes) + RelationGetTargetPageFreeSpace(table_, HEAP_DEFAULT_FILLFACTOR);
    if (RelationUsesLocalBuffers(table_) ||
        GetPageWithFreeSpace(table_, std::min(wanted, MaxHeapTupleSize)) != InvalidBlockNumber) {
        return false;
    }
    // The map seldom lists the last page. In an empty file this comes to InvalidBlockNumber.
    if (pg_atomic_exchange_u32(&extent_->is_full, 1) == 0) {
        pg_atomic_write_u32(&extent_->open_page, RelationGetNumberOfBlocks(table_) - 1);
    }
    return true;
}

// A serializable reader may come at any time, so heap_multi_insert() too looks before and after.
void LeafGrowth::append(std::span<HeapTuple> rows) {
    CheckForSerializableConflictIn(table_, nullptr, InvalidBlockNumber);
    const pg::PageFilling filling(table_, 0, rows.back());
    const BlockNumber open_page = pg_atomic_exchange_u32(&extent_->open_page, InvalidBlockNumber);
    size_t stored = open_page != InvalidBlockNumber ? filling.add_to_page(open_page, rows, ring_) : 0;
    while (stored < rows.size()) {
        CHECK_FOR_INTERRUPTS();
        stored += append_run(filling, rows.subspan(stored));
    }
    pg_atomic_write_u32(&extent_->open_page, ItemPointerGetBlockNumber(&rows.back()->t_self));
    CheckForSerializableConflictIn(table_, nullptr, InvalidBlockNumber);
    pgstat_count_heap_insert(table_, static_cast<PgStat_Counter>(rows.size()));
}

size_t LeafGrowth::append_run(const pg::PageFilling& filling, std::span<HeapTuple> rows) {
    std::array<std::span<HeapTuple>, pg::kMostRunPages> contents;
    std::array<Buffer, pg::kMostRunPages> room;
    const size_t pages =
        filling.divide(rows, std::span(contents).first(has_new_file_ ? pg::kMostPagesToWrite : contents.size()));
    size_t filled = 0;
    size_t stored = 0;
    for (const Buffer buffer : pg::add_empty_pages(table_, ring_, std::span(room).first(pages))) {
        if (filling.fill_if_new(buffer, contents[filled])) {
            stored += contents[filled++].size();
        }
        ReleaseBuffer(buffer);
    }
    return stored;
}

}  // namespace braid::write
