#include "braid/write/apply/leaf_growth.hpp"

#include "braid/pg/compat.hpp"

namespace braid::write {
namespace {

// The pages added beyond need are at most this many, and this fraction of what the load has filled.
constexpr BlockNumber kMostSlack = 64;
constexpr BlockNumber kSlackDivisor = 32;

// Fewer pages are not worth a turn at the extension lock.
constexpr BlockNumber kLeastPagesAhead = 16;

// A writer gives up its part-filled page once the leaf has grown this far beyond it.
constexpr BlockNumber kStalePages = 32;

}  // namespace

void LeafGrowth::before_insert(size_t bytes) {
    const BlockNumber pages_in_use = pg_atomic_read_u32(&extent_->pages_in_use);
    if (pages_in_use < pages_at_opening_) {
        return;  // the free space that the leaf already had comes first
    }
    leave_stale_page(pages_in_use);
    const auto needed = static_cast<BlockNumber>(bytes / BLCKSZ);
    if (needed > 0) {
        const BlockNumber slack = slack_for(pages_in_use);
        grow_to(uint64{pages_in_use} + needed + slack, slack + 1);
    }
}

// This runs outside the lane, so only for a leaf that any writers may share. In any other, the leader might be
// extending the file without the extension lock.
void LeafGrowth::between_batches() {
    const BlockNumber pages_in_use = pg_atomic_read_u32(&extent_->pages_in_use);
    const BlockNumber promised = pg_atomic_read_u32(&extent_->pages_promised);
    const uint64 wanted = uint64{pages_in_use} + slack_for(pages_in_use);
    if (is_shared_ && promised > 0 && wanted >= promised + kLeastPagesAhead &&
        pg_atomic_test_set_flag(&extent_->is_growing_ahead)) {
        grow_to(wanted, kLeastPagesAhead);
        pg_atomic_clear_flag(&extent_->is_growing_ahead);
    }
}

BlockNumber LeafGrowth::slack_for(BlockNumber pages_in_use) const {
    return std::min(kMostSlack, (std::max(pages_in_use, pages_at_opening_) - pages_at_opening_) / kSlackDivisor);
}

void LeafGrowth::grow_to(uint64 wanted, BlockNumber least_pages) {
    const uint64 pages = std::max(pg_atomic_read_u32(&extent_->pages_promised), RelationGetNumberOfBlocks(table_));
    if (pages + least_pages > wanted || wanted >= MaxBlockNumber) {
        return;
    }
    // Writers that come while the file is still growing need not add the same pages again.
    pg_atomic_write_u32(&extent_->pages_promised, wanted);
    auto count = static_cast<uint32>(wanted - pages);
    const BlockNumber first = pg::add_empty_pages(table_, ring_, &count);
    for (BlockNumber page = first; page < first + count; ++page) {
        RecordPageWithFreeSpace(table_, page, BLCKSZ - SizeOfPageHeaderData);
    }
    FreeSpaceMapVacuumRange(table_, first, first + count);
}

// Rows put there now would lie among much older ones, and widen that part's BRIN summary.
void LeafGrowth::leave_stale_page(BlockNumber pages_in_use) {
    const BlockNumber own_page = RelationGetTargetBlock(table_);
    if (own_page != InvalidBlockNumber && own_page >= pages_at_opening_ && own_page + kStalePages < pages_in_use) {
        RelationSetTargetBlock(table_, InvalidBlockNumber);
    }
}

void LeafGrowth::after_insert(std::span<TupleTableSlot*> rows) {
    Assert(!rows.empty());
    BlockNumber end = 0;
    for (const TupleTableSlot* row : rows) {
        end = std::max(end, ItemPointerGetBlockNumberNoCheck(&row->tts_tid) + 1);
    }
    // The map still lists the page as empty, and would offer it again long after this writer has moved on.
    if (pg_atomic_read_u32(&extent_->pages_promised) > 0) {
        RecordPageWithFreeSpace(table_, ItemPointerGetBlockNumberNoCheck(&rows.back()->tts_tid), 0);
    }
    uint32 known = pg_atomic_read_u32(&extent_->pages_in_use);
    while (known < end && !pg_atomic_compare_exchange_u32(&extent_->pages_in_use, &known, end)) {
    }
}

}  // namespace braid::write
