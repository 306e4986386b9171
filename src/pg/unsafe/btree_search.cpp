#include "braid/pg/unsafe/btree_search.hpp"

#include "braid/pg/compat.hpp"

namespace braid::pg {
namespace {

// `place` is the first item that could have the key, on the first page that could.
KeyHolder holder_from(Buffer buffer, OffsetNumber place, const BtreeKey& key, HolderCheck* check) {
    Page page = BufferGetPage(buffer);
    for (const auto last = static_cast<OffsetNumber>(PageGetMaxOffsetNumber(page)); place <= last; ++place) {
        if (key.compare(page, place) != 0) {
            return {};
        }
        if (const KeyHolder holder = check->holder_of(buffer, place); holder.kind != KeyHolder::Kind::Nobody) {
            return holder;
        }
    }
    return {key.compare_to_upper_bound(page) < 0 ? KeyHolder::Kind::Nobody : KeyHolder::Kind::Unsure, {}};
}

}  // namespace

// This follows _bt_mkscankey().
void BtreeKey::aim_at(IndexTuple entry, bool with_row) {
    key_->scantid = with_row ? &entry->t_tid : nullptr;
    key_->anynullkeys = false;
    for (ScanKeyData& column : std::span(key_->scankeys, key_->keysz)) {
        bool is_null = false;
        column.sk_argument = index_getattr(entry, column.sk_attno, RelationGetDescr(index_), &is_null);
        column.sk_flags = (column.sk_flags & ~SK_ISNULL) | (is_null ? SK_ISNULL : 0);
        key_->anynullkeys = key_->anynullkeys || (is_null && !index_->rd_index->indnullsnotdistinct);
    }
}

OffsetNumber BtreeKey::place_on(Page page, OffsetNumber lowest) const {
    int low = lowest;
    int high = PageGetMaxOffsetNumber(page) + 1;
    for (int stride = 1; low < high; stride *= 2) {
        const int probe = low + std::min(stride - 1, (high - low) / 2);
        if (compare(page, probe) > 0) {
            low = probe + 1;
        } else {
            high = probe;
        }
    }
    return low;
}

HolderCheck::HolderCheck(Relation table)
    : fetch_(table_index_fetch_begin(table)), fetched_(table_slot_create(table, nullptr)) {}

KeyHolder HolderCheck::holder_of(Buffer buffer, OffsetNumber offset) {
    Page page = BufferGetPage(buffer);
    ItemId item = PageGetItemId(page, offset);
    if (ItemIdIsDead(item)) {
        return {};
    }
    auto* entry = reinterpret_cast<IndexTuple>(PageGetItem(page, item));
    bool are_all_dead = true;
    for (ItemPointerData row : BTreeTupleIsPosting(entry)
                                   ? std::span(BTreeTupleGetPosting(entry), BTreeTupleGetNPosting(entry))
                                   : std::span(&entry->t_tid, 1)) {
        SnapshotData dirty{};
        InitDirtySnapshot(dirty);
        bool has_more = false;
        bool is_dead = false;
        if (table_index_fetch_tuple(fetch_, &row, &dirty, fetched_, &has_more, &is_dead)) {
            const bool is_settled = !TransactionIdIsValid(dirty.xmin) && !TransactionIdIsValid(dirty.xmax);
            return {is_settled ? KeyHolder::Kind::Row : KeyHolder::Kind::Unsure, fetched_->tts_tid};
        }
        are_all_dead = are_all_dead && is_dead;
    }
    if (are_all_dead) {
        ItemIdMarkDead(item);
        BTPageGetOpaque(page)->btpo_flags |= BTP_HAS_GARBAGE;
        MarkBufferDirtyHint(buffer, true);
    }
    return {};
}

void HolderCheck::close() {
    ExecDropSingleTupleTableSlot(fetched_);
    table_index_fetch_end(fetch_);
}

void find_holders(Relation table, Relation index, std::span<const IndexEntry> entries, std::span<KeyHolder> holders) {
    Assert(entries.size() == holders.size() && index->rd_index->indisunique);
    BtreeKey key(index, entries.front().tuple);
    HolderCheck check(table);
    Buffer buffer = InvalidBuffer;
    OffsetNumber place = InvalidOffsetNumber;
    for (size_t i = 0; i < entries.size(); ++i) {
        key.aim_at(entries[i].tuple, false);
        if (key.has_distinct_null() || entries[i].repeats_key || !key.get()->heapkeyspace) {
            holders[i] = {key.has_distinct_null() ? KeyHolder::Kind::Nobody : KeyHolder::Kind::Unsure, {}};
            continue;
        }
        if (BufferIsValid(buffer) && key.compare_to_upper_bound(BufferGetPage(buffer)) > 0) {
            _bt_relbuf(index, std::exchange(buffer, InvalidBuffer));
        }
        if (!BufferIsValid(buffer)) {
            buffer = lock_btree_leaf(index, table, key.get(), BT_READ);
            place = InvalidOffsetNumber;
        }
        holders[i] = {};
        if (BufferIsValid(buffer)) {  // an empty index has no page
            Page page = BufferGetPage(buffer);
            place = key.place_on(page, std::max(place, P_FIRSTDATAKEY(BTPageGetOpaque(page))));
            holders[i] = holder_from(buffer, place, key, &check);
        }
    }
    if (BufferIsValid(buffer)) {
        _bt_relbuf(index, buffer);
    }
    check.close();
}

}  // namespace braid::pg
