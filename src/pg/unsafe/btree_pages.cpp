#include "braid/pg/unsafe/btree_pages.hpp"

#include "braid/pg/compat.hpp"
#include "braid/pg/memory.hpp"

namespace braid::pg {
namespace {

// Of an insert's WAL record, besides the entry.
constexpr size_t kRecordOverhead = 48;

size_t stored_size(IndexTuple entry) { return MAXALIGN(IndexTupleSize(entry)); }

}  // namespace

BtreeFiller::BtreeFiller(Relation table, Relation index, EntryKeys keys, IndexTuple any_entry)
    : table_(table),
      index_(index),
      checks_keys_(index->rd_index->indisunique && keys != EntryKeys::Unchanged),
      has_new_versions_(keys != EntryKeys::New),
      key_(index, any_entry),
      holders_(table),
      scratch_(AllocSetContextCreate(CurrentMemoryContext, "braid index page", ALLOCSET_DEFAULT_SIZES)) {
    Assert(index->rd_rel->relam == BTREE_AM_OID && index->rd_index->indimmediate);
}

size_t BtreeFiller::add_some(std::span<const IndexEntry> entries) {
    IndexTuple first = entries.front().tuple;
    const bool orders_by_row = key_.get()->heapkeyspace;  // unless pg_upgrade has brought it from before 12
    const size_t added = in_context(scratch_, [&]() -> size_t {
        if (orders_by_row && !std::exchange(next_is_the_servers_, false)) {
            if (const size_t count = add_to_one_page(entries); count > 0) {
                return count;
            }
            next_is_the_servers_ = false;
        }
        // A second search of a page for dead versions would find only those that this statement has replaced.
        const bool tidies = has_new_versions_ && (std::exchange(tidied_block_, block_) != block_ || !orders_by_row);
        // All that index_insert() and btinsert() do besides is to form the entry.
        _bt_doinsert(index_, first, checks_keys_ ? UNIQUE_CHECK_YES : UNIQUE_CHECK_NO, tidies, table_);
        return 1;
    });
    MemoryContextReset(scratch_);
    return added;
}

void BtreeFiller::close() {
    holders_.close();
    MemoryContextDelete(scratch_);
}

// Nothing is changed until all places are known, since a comparison can fail.
size_t BtreeFiller::add_to_one_page(std::span<const IndexEntry> entries) {
    key_.aim_at(entries.front().tuple, true);
    const Buffer buffer = lock_btree_leaf(index_, table_, key_.get(), BT_WRITE);
    Page page = BufferGetPage(buffer);
    const BTPageOpaqueData* opaque = BTPageGetOpaque(page);
    Assert(P_ISLEAF(opaque) && !P_IGNORE(opaque) && !P_INCOMPLETE_SPLIT(opaque));
    block_ = BufferGetBlockNumber(buffer);
    size_t room = PageGetExactFreeSpace(page);
    OffsetNumber place = P_FIRSTDATAKEY(opaque);
    size_t count = 0;
    for (; count < entries.size(); ++count) {
        const size_t size = stored_size(entries[count].tuple);
        key_.aim_at(entries[count].tuple, true);
        const bool must_be_unique = checks_keys_ && !key_.has_distinct_null();
        if (count > 0 && must_be_unique && entries[count].repeats_key) {
            break;  // the check needs the entry before it on the page
        }
        place = key_.place_on(page, place);
        const bool is_last = place > PageGetMaxOffsetNumber(page);
        if (is_last && key_.compare_to_upper_bound(page) > 0) {
            break;
        }
        const bool is_inside_posting_list = !is_last && key_.compare(page, place) == 0;
        if (is_inside_posting_list || size + sizeof(ItemIdData) > room || size > largest_btree_entry(page) ||
            (must_be_unique && !is_sure_to_be_unique(buffer, place))) {
            next_is_the_servers_ = true;
            break;
        }
        room -= size + sizeof(ItemIdData);
        places_[count] = place + count;
    }
    if (count > 0) {
        CheckForSerializableConflictIn(index_, nullptr, block_);
        store(buffer, entries.first(count));
    }
    _bt_relbuf(index_, buffer);
    return count;
}

// Whoever adds a key to a unique index locks the first page that the key could be on. This is that page if a smaller
// key is on it too, and no other page can have the key if a greater one is.
bool BtreeFiller::is_sure_to_be_unique(Buffer buffer, OffsetNumber place) {
    Page page = BufferGetPage(buffer);
    const BTPageOpaqueData* opaque = BTPageGetOpaque(page);
    key_.forget_row();
    const auto has_key = [&](int offset) { return key_.compare(page, offset) == 0; };
    const int lowest = P_FIRSTDATAKEY(opaque);
    const int highest = PageGetMaxOffsetNumber(page);
    int first = place;
    int end = place;
    while (first > lowest && has_key(first - 1)) {
        --first;
    }
    while (end <= highest && has_key(end)) {
        ++end;
    }
    bool is_sure = (first > lowest || P_LEFTMOST(opaque)) && (end <= highest || key_.compare_to_upper_bound(page) < 0);
    for (int offset = first; is_sure && offset < end; ++offset) {
        is_sure = holders_.holder_of(buffer, offset).kind == KeyHolder::Kind::Nobody;
    }
    return is_sure;
}

// This follows _bt_insertonpg(). Where that takes less WAL, one image of the page stands for all the records.
void BtreeFiller::store(Buffer buffer, std::span<const IndexEntry> entries) {
    Page page = BufferGetPage(buffer);
    const bool logs_image = entries.size() * kRecordOverhead > BLCKSZ - PageGetExactFreeSpace(page);
    START_CRIT_SECTION();
    MarkBufferDirty(buffer);
    for (size_t i = 0; i < entries.size(); ++i) {
        char* entry = reinterpret_cast<char*>(entries[i].tuple);
        if (PageAddItem(page, entry, stored_size(entries[i].tuple), places_[i], false, false) == InvalidOffsetNumber) {
            elog(PANIC, "pg_braid could not add an entry to index \"%s\"", RelationGetRelationName(index_));
        }
        if (RelationNeedsWAL(index_) && !logs_image) {
            xl_btree_insert record{places_[i]};
            XLogBeginInsert();
            XLogRegisterData(reinterpret_cast<char*>(&record), SizeOfBtreeInsert);
            XLogRegisterBuffer(0, buffer, REGBUF_STANDARD);
            XLogRegisterBufData(0, entry, IndexTupleSize(entries[i].tuple));
            const XLogRecPtr position = XLogInsert(RM_BTREE_ID, XLOG_BTREE_INSERT_LEAF);
            PageSetLSN(page, position);
        }
    }
    if (RelationNeedsWAL(index_) && logs_image) {
        log_newpage_buffer(buffer, true);
    }
    END_CRIT_SECTION();
}

bool takes_plain_entries(Relation index, const IndexInfo* info) {
    const FormData_pg_index* form = index->rd_index;
    return index->rd_rel->relam == BTREE_AM_OID && form->indisvalid && info->ii_ReadyForInserts && form->indimmediate &&
           !form->indisexclusion && info->ii_Expressions == NIL && info->ii_Predicate == NIL &&
           !ReindexIsProcessingIndex(form->indexrelid);
}

void sort_and_add_entries(Relation table, Relation index, std::span<IndexEntry> entries, EntryKeys keys) {
    if (entries.empty()) {
        return;
    }
    sort_index_entries(index, entries);
    BtreeFiller filler(table, index, keys, entries.front().tuple);
    while (!entries.empty()) {
        CHECK_FOR_INTERRUPTS();
        entries = entries.subspan(filler.add_some(entries));
    }
    filler.close();
}

}  // namespace braid::pg
