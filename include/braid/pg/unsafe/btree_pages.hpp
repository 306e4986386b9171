#pragma once

#include "braid/pg/unsafe/btree_search.hpp"

namespace braid::pg {

enum class EntryKeys : uint8_t {
    New,
    MaybeUnchanged,  // some are for new versions of rows, so a full page is worth tidying up before it is split
    Unchanged,       // all are, and the version before holds the key against other sessions, so none needs a check
};

// Adds entries in key order to a B-tree, all that go to one leaf page under one descent and one lock. Anything but the
// plain case is left to the server: a full page, a possible duplicate, a place inside a posting list.
class BtreeFiller {
public:
    BtreeFiller(Relation table, Relation index, EntryKeys keys, IndexTuple any_entry);

    // Returns how many of the first entries it has added, at least one. A violation is always about the very first.
    size_t add_some(std::span<const IndexEntry> entries);
    void close();

private:
    size_t add_to_one_page(std::span<const IndexEntry> entries);
    bool is_sure_to_be_unique(Buffer buffer, OffsetNumber place);
    void store(Buffer buffer, std::span<const IndexEntry> entries);

    Relation table_;
    Relation index_;
    bool checks_keys_;
    bool has_new_versions_;
    BtreeKey key_;
    HolderCheck holders_;
    MemoryContext scratch_;
    bool next_is_the_servers_ = false;
    BlockNumber block_ = InvalidBlockNumber;  // that it has last locked
    BlockNumber tidied_block_ = InvalidBlockNumber;
    std::array<OffsetNumber, MaxIndexTuplesPerPage> places_{};
};

// Whether a BtreeFiller can take the place of the executor, with entries from form_index_entry().
bool takes_plain_entries(Relation index, const IndexInfo* info);

void sort_and_add_entries(Relation table, Relation index, std::span<IndexEntry> entries, EntryKeys keys);

}  // namespace braid::pg
