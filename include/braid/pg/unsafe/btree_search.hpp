#pragma once

#include "braid/pg/index_entries.hpp"

namespace braid::pg {

// A B-tree's search key that is used for one entry after another.
class BtreeKey {
public:
    BtreeKey(Relation index, IndexTuple any_entry) : index_(index), key_(_bt_mkscankey(index, any_entry)) {}

    // With its row as the last column, unless it is to stand for every entry with that key.
    void aim_at(IndexTuple entry, bool with_row);
    void forget_row() { key_->scantid = nullptr; }

    [[nodiscard]] BTScanInsert get() const { return key_; }
    // It cannot conflict with any other.
    [[nodiscard]] bool has_distinct_null() const { return key_->anynullkeys; }
    // Above 0 if the key is greater than the item.
    [[nodiscard]] int compare(Page page, int offset) const { return _bt_compare(index_, key_, page, offset); }
    [[nodiscard]] int compare_to_upper_bound(Page page) const {
        return P_RIGHTMOST(BTPageGetOpaque(page)) ? -1 : compare(page, P_HIKEY);
    }
    // The first item from `lowest` on that is not less than the key. It is mostly close to that.
    [[nodiscard]] OffsetNumber place_on(Page page, OffsetNumber lowest) const;

private:
    Relation index_;
    BTScanInsert key_;
};

// Who has a key of a unique index.
struct KeyHolder {
    enum class Kind : uint8_t {
        Nobody,
        Row,
        Unsure,  // another transaction's end decides, or the search would have to go on to another page
    };
    Kind kind;
    ItemPointerData row;
};

// Looks at the rows of a B-tree's items, as _bt_check_unique() does.
class HolderCheck {
public:
    explicit HolderCheck(Relation table);

    // The page is locked. An item whose rows nobody can see any more is marked so.
    KeyHolder holder_of(Buffer buffer, OffsetNumber offset);
    void close();

private:
    IndexFetchTableData* fetch_;
    TupleTableSlot* fetched_;
};

// For entries in key order. All that fall on one leaf page share one descent. It waits for nobody.
void find_holders(Relation table, Relation index, std::span<const IndexEntry> entries, std::span<KeyHolder> holders);

}  // namespace braid::pg
