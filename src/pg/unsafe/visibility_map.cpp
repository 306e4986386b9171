#include "braid/pg/unsafe/visibility_map.hpp"

namespace braid::pg {
namespace {

constexpr BlockNumber kBlocksPerByte = BITS_PER_BYTE / BITS_PER_HEAPBLOCK;
constexpr BlockNumber kBlocksPerMapPage = (BLCKSZ - MAXALIGN(SizeOfPageHeaderData)) * kBlocksPerByte;

template <typename BlockAt>
void set_bits(Relation table, size_t count, BlockAt block_at, bool are_set) {
    for (size_t i = 0; i < count;) {
        const BlockNumber map_page = block_at(i) / kBlocksPerMapPage;
        Buffer map = InvalidBuffer;
        visibilitymap_pin(table, block_at(i), &map);
        LockBuffer(map, BUFFER_LOCK_EXCLUSIVE);
        auto* bytes = reinterpret_cast<uint8*>(PageGetContents(BufferGetPage(map)));
        START_CRIT_SECTION();
        for (; i < count && block_at(i) / kBlocksPerMapPage == map_page; ++i) {
            uint8& byte = bytes[block_at(i) % kBlocksPerMapPage / kBlocksPerByte];
            const uint8 bits = VISIBILITYMAP_VALID_BITS << (block_at(i) % kBlocksPerByte * BITS_PER_HEAPBLOCK);
            byte = are_set ? byte | bits : byte & ~bits;
        }
        MarkBufferDirty(map);
        if (RelationNeedsWAL(table)) {
            log_newpage_buffer(map, false);
        }
        END_CRIT_SECTION();
        UnlockReleaseBuffer(map);
    }
}

}  // namespace

void mark_frozen(Relation table, BlockNumber first, BlockNumber end) {
    set_bits(
        table, end - first, [&](size_t i) { return first + static_cast<BlockNumber>(i); }, true);
}

void forget_visibility(Relation table, std::span<const BlockNumber> ascending_blocks) {
    set_bits(
        table, ascending_blocks.size(), [&](size_t i) { return ascending_blocks[i]; }, false);
}

}  // namespace braid::pg
