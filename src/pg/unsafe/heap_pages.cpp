#include "braid/pg/unsafe/heap_pages.hpp"

#include "braid/pg/compat.hpp"
#include "braid/pg/row_checks.hpp"
#include "braid/pg/unsafe/worker_writes.hpp"

namespace braid::pg {
namespace {

size_t space_for(HeapTuple row) { return MAXALIGN(row->t_len) + sizeof(ItemIdData); }

// `register_page` names the page as block 0, with the flags that it is given.
template <typename RegisterPage>
XLogRecPtr log_rows(const PageFilling& filling, std::span<HeapTuple> rows, bool starts_page,
                    RegisterPage register_page) {
    PGAlignedBlock scratch;
    auto* record = reinterpret_cast<xl_heap_multi_insert*>(scratch.data);
    const bool is_decodable = RelationIsLogicallyLogged(filling.table);
    record->ntuples = rows.size();
    record->flags = (is_decodable ? XLH_INSERT_CONTAINS_NEW_TUPLE : 0) |
                    (rows.back() == filling.last_row ? XLH_INSERT_LAST_IN_MULTI : 0) |
                    (starts_page && filling.is_frozen ? XLH_INSERT_ALL_FROZEN_SET : 0);

    char* const contents =
        scratch.data + SizeOfHeapMultiInsert + (starts_page ? 0 : rows.size() * sizeof(OffsetNumber));
    char* end = contents;
    for (size_t i = 0; i < rows.size(); ++i) {
        const HeapTupleHeaderData* row = rows[i]->t_data;
        if (!starts_page) {
            record->offsets[i] = ItemPointerGetOffsetNumber(&rows[i]->t_self);
        }
        auto* entry = reinterpret_cast<xl_multi_insert_tuple*>(SHORTALIGN(end));
        entry->datalen = rows[i]->t_len - SizeofHeapTupleHeader;
        entry->t_infomask2 = row->t_infomask2;
        entry->t_infomask = row->t_infomask;
        entry->t_hoff = row->t_hoff;
        end = reinterpret_cast<char*>(entry) + SizeOfMultiInsertTuple;
        std::memcpy(end, reinterpret_cast<const char*>(row) + SizeofHeapTupleHeader, entry->datalen);
        end += entry->datalen;
    }
    Assert(end < scratch.data + BLCKSZ);

    XLogBeginInsert();
    XLogRegisterData(scratch.data, contents - scratch.data);
    register_page(REGBUF_STANDARD | (starts_page ? REGBUF_WILL_INIT : 0) | (is_decodable ? REGBUF_KEEP_DATA : 0));
    XLogRegisterBufData(0, contents, end - contents);
    XLogSetRecordFlags(XLOG_INCLUDE_ORIGIN);
    return XLogInsert(RM_HEAP2_ID, XLOG_HEAP2_MULTI_INSERT | (starts_page ? XLOG_HEAP_INIT_PAGE : 0));
}

void lay_out_page(char* page, BlockNumber block, std::span<HeapTuple> rows) {
    PageInit(page, BLCKSZ, 0);
    auto* header = reinterpret_cast<PageHeader>(page);
    OffsetNumber offset = InvalidOffsetNumber;
    size_t upper = BLCKSZ;
    for (HeapTuple row : rows) {
        upper -= MAXALIGN(row->t_len);
        ItemIdSetNormal(&header->pd_linp[offset], upper, row->t_len);
        ++offset;
        ItemPointerSet(&row->t_self, block, offset);
        std::memcpy(page + upper, row->t_data, row->t_len);
        reinterpret_cast<HeapTupleHeader>(page + upper)->t_ctid = row->t_self;
    }
    header->pd_lower += rows.size() * sizeof(ItemIdData);
    header->pd_upper = upper;
    Assert(header->pd_lower <= upper && upper < BLCKSZ);
}

// As in RelationGetBufferForTuple(), a nearly empty page takes any row that fits, whatever the fill factor.
size_t room_wanted(HeapTuple row, size_t space_to_leave) {
    constexpr size_t kNearlyEmpty = MaxHeapTupleSize - MaxHeapTuplesPerPage / 8 * sizeof(ItemIdData);
    const size_t size = MAXALIGN(row->t_len);
    return std::max(size, std::min(size + space_to_leave, kNearlyEmpty));
}

}  // namespace

// This follows heap_prepare_insert().
HeapTuple prepare_for_heap(Relation table, HeapTuple row, CommandId command, int options) {
    HeapTupleHeader header = row->t_data;
    header->t_infomask = (header->t_infomask & ~HEAP_XACT_MASK) | HEAP_XMAX_INVALID;
    header->t_infomask2 &= ~HEAP2_XACT_MASK;
    HeapTupleHeaderSetXmin(header, GetCurrentTransactionId());
    HeapTupleHeaderSetXmax(header, InvalidTransactionId);
    HeapTupleHeaderSetCmin(header, command);
    if ((options & TABLE_INSERT_FROZEN) != 0) {
        HeapTupleHeaderSetXminFrozen(header);
    }
    row->t_tableOid = RelationGetRelid(table);
    if (!may_be_toasted(row)) {
        return row;
    }
    row = toast_row(table, row, options);
    if (const size_t size = MAXALIGN(row->t_len); size > MaxHeapTupleSize) {
        ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                errmsg("row is too big: size %zu, maximum size %zu", size, MaxHeapTupleSize));
    }
    return row;
}

PageFilling::PageFilling(Relation target, int options, HeapTuple last)
    : table(target),
      is_frozen((options & TABLE_INSERT_FROZEN) != 0),
      space_to_leave(RelationGetTargetPageFreeSpace(target, HEAP_DEFAULT_FILLFACTOR)),
      last_row(last) {}

size_t PageFilling::add_to_page(BlockNumber block, std::span<HeapTuple> rows, BufferAccessStrategy ring) const {
    const Buffer buffer = ReadBufferExtended(table, MAIN_FORKNUM, block, RBM_NORMAL, ring);
    LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
    Page page = BufferGetPage(buffer);
    // An earlier statement may have left the page frozen, or empty, and then recovery may not know of it.
    const bool is_usable = PageGetMaxOffsetNumber(page) > 0 && (is_frozen || !PageIsAllVisible(page));
    size_t count = 0;
    START_CRIT_SECTION();
    while (is_usable && count < rows.size() && PageGetHeapFreeSpace(page) >= room_wanted(rows[count], space_to_leave)) {
        RelationPutHeapTuple(table, buffer, rows[count++], false);
    }
    if (count > 0) {
        MarkBufferDirty(buffer);
        if (RelationNeedsWAL(table)) {
            const XLogRecPtr position =
                log_rows(*this, rows.first(count), false, [&](uint8 flags) { XLogRegisterBuffer(0, buffer, flags); });
            PageSetLSN(page, position);
        }
    }
    END_CRIT_SECTION();
    UnlockReleaseBuffer(buffer);
    return count;
}

size_t PageFilling::divide(std::span<HeapTuple> rows, std::span<std::span<HeapTuple>> pages) const {
    size_t page = 0;
    for (; page < pages.size() && !rows.empty(); ++page) {
        size_t used = SizeOfPageHeaderData + space_to_leave + space_for(rows.front());
        size_t count = 1;
        while (count < rows.size() && (used += space_for(rows[count])) <= BLCKSZ) {
            ++count;
        }
        Assert(count <= MaxHeapTuplesPerPage);
        pages[page] = rows.first(count);
        rows = rows.subspan(count);
    }
    return page;
}

bool PageFilling::fill_if_new(Buffer buffer, std::span<HeapTuple> rows) const {
    Assert(!is_frozen);
    LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
    Page page = BufferGetPage(buffer);
    const bool is_new = PageIsNew(page);
    if (is_new) {
        START_CRIT_SECTION();
        lay_out_page(page, BufferGetBlockNumber(buffer), rows);
        MarkBufferDirty(buffer);
        if (RelationNeedsWAL(table)) {
            const XLogRecPtr position =
                log_rows(*this, rows, true, [&](uint8 flags) { XLogRegisterBuffer(0, buffer, flags); });
            PageSetLSN(page, position);
        }
        END_CRIT_SECTION();
    }
    LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
    return is_new;
}

void PageFilling::make_page(char* page, BlockNumber block, std::span<HeapTuple> rows) const {
    lay_out_page(page, block, rows);
    if (is_frozen) {
        PageSetAllVisible(page);
    }
    if (RelationNeedsWAL(table)) {
        const XLogRecPtr position = log_rows(*this, rows, true, [&](uint8 flags) {
            XLogRegisterBlock(0, file_id_of(table), MAIN_FORKNUM, block, page, flags);
        });
        PageSetLSN(page, position);
    }
    PageSetChecksumInplace(page, block);
}

}  // namespace braid::pg
