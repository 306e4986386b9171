// This follows heap_delete(). Where the first record would carry an image of the page anyway, one image after the last
// row stands for all the records. It then also takes the place of the flag that clears the visibility map in recovery,
// so the map's bits are cleared and logged beforehand.

#include "braid/pg/unsafe/page_deletes.hpp"

#include "braid/pg/memory.hpp"
#include "braid/pg/unsafe/visibility_map.hpp"

namespace braid::pg {
namespace {

using Places = std::span<ItemPointerData>;

// Their records take as much WAL as the image of a page.
constexpr size_t kRowsWorthAnImage = BLCKSZ / 56;

BlockNumber block_of(const ItemPointerData& row) { return ItemPointerGetBlockNumberNoCheck(&row); }

template <typename Use>
void for_each_page(Places rows, Use use) {
    for (size_t first = 0, end = 1; first < rows.size(); first = end++) {
        while (end < rows.size() && block_of(rows[end]) == block_of(rows[first])) {
            ++end;
        }
        use(block_of(rows[first]), rows.subspan(first, end - first));
    }
}

// Returns the blocks whose bits it has cleared, in order.
std::span<BlockNumber> forget_visibility_if_worth_it(Relation table, Places rows, Buffer* map) {
    const std::span<BlockNumber> blocks = make_array<BlockNumber>(rows.size());
    size_t count = 0;
    size_t saved_records = 0;
    for_each_page(rows, [&](BlockNumber block, Places on_page) {
        if (visibilitymap_get_status(table, block, map) != 0) {
            blocks[count++] = block;
            saved_records += on_page.size() - 1;
        }
    });
    const std::span<BlockNumber> cleared = blocks.first(saved_records >= kRowsWorthAnImage ? count : 0);
    std::ranges::sort(cleared);
    forget_visibility(table, cleared);
    return cleared;
}

bool is_plain(const HeapTupleHeaderData* row) {
    constexpr int kWanted = HEAP_XMIN_COMMITTED | HEAP_XMAX_INVALID;
    return (row->t_infomask & (kWanted | HEAP_HASEXTERNAL | HEAP_MOVED)) == kWanted;
}

void mark_deleted(HeapTupleHeader row, ItemPointerData place, TransactionId transaction, CommandId command) {
    row->t_infomask &= ~HEAP_XMAX_BITS;
    row->t_infomask2 = (row->t_infomask2 & ~HEAP_HOT_UPDATED) | HEAP_KEYS_UPDATED;
    HeapTupleHeaderSetXmax(row, transaction);
    HeapTupleHeaderSetCmax(row, command, false);
    row->t_ctid = place;
}

void log_delete(Buffer buffer, OffsetNumber offset, TransactionId transaction) {
    xl_heap_delete record{transaction, offset, XLHL_KEYS_UPDATED, 0};
    XLogBeginInsert();
    XLogRegisterData(reinterpret_cast<char*>(&record), SizeOfHeapDelete);
    XLogRegisterBuffer(0, buffer, REGBUF_STANDARD);
    XLogSetRecordFlags(XLOG_INCLUDE_ORIGIN);
    const XLogRecPtr position = XLogInsert(RM_HEAP_ID, XLOG_HEAP_DELETE);
    PageSetLSN(BufferGetPage(buffer), position);
}

// Bits that merely read as clear may be set on a standby, or lie past the size that this process remembers for the map.
// Nobody can set a page's bits while the page is locked.
bool may_have_bits(Relation table, BlockNumber block, std::span<BlockNumber> cleared, Buffer* map) {
    return !std::ranges::binary_search(cleared, block) || visibilitymap_get_status(table, block, map) != 0;
}

size_t delete_on_locked_page(Relation table, Buffer buffer, Places rows, CommandId command, bool may_have_bits) {
    Page page = BufferGetPage(buffer);
    const bool is_logged = RelationNeedsWAL(table);
    const bool logs_rows = is_logged && rows.size() < kRowsWorthAnImage && !XLogCheckBufferNeedsBackup(buffer);
    if (PageIsAllVisible(page) && (logs_rows || may_have_bits)) {
        return 0;
    }
    const TransactionId transaction = GetCurrentTransactionId();
    size_t deleted = 0;
    START_CRIT_SECTION();
    for (ItemPointerData& place : rows) {
        ItemId item = PageGetItemId(page, place.ip_posid);
        Assert(ItemIdIsNormal(item));
        auto* row = reinterpret_cast<HeapTupleHeader>(PageGetItem(page, item));
        if (!is_plain(row)) {
            continue;
        }
        if (deleted++ == 0) {
            PageSetPrunable(page, transaction);
            PageClearAllVisible(page);
            MarkBufferDirty(buffer);
        }
        mark_deleted(row, place, transaction, command);
        if (logs_rows) {
            log_delete(buffer, place.ip_posid, transaction);
        }
        ItemPointerSetInvalid(&place);
    }
    if (deleted > 0 && is_logged && !logs_rows) {
        log_newpage_buffer(buffer, true);
    }
    END_CRIT_SECTION();
    return deleted;
}

}  // namespace

bool allows_page_deletes(Relation table) {
    Assert(table->rd_rel->relam == HEAP_TABLE_AM_OID && !IsolationIsSerializable());
    return !RelationIsLogicallyLogged(table) && !IsCatalogRelation(table);
}

size_t delete_plain_rows(Relation table, Places rows, CommandId command) {
    Buffer map = InvalidBuffer;
    const std::span<BlockNumber> cleared = forget_visibility_if_worth_it(table, rows, &map);
    size_t deleted = 0;
    for_each_page(rows, [&](BlockNumber block, Places on_page) {
        CHECK_FOR_INTERRUPTS();
        const Buffer buffer = ReadBuffer(table, block);
        visibilitymap_get_status(table, block, &map);  // which may read the map, so it comes before the lock too
        LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
        size_t count =
            delete_on_locked_page(table, buffer, on_page, command, may_have_bits(table, block, cleared, &map));
        UnlockReleaseBuffer(buffer);
        for (deleted += count; count > 0; --count) {
            pgstat_count_heap_delete(table);
        }
    });
    if (BufferIsValid(map)) {
        ReleaseBuffer(map);
    }
    pfree(cleared.data());
    return deleted;
}

}  // namespace braid::pg
