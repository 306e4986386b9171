#pragma once

#include "braid/buffer/packed_row.hpp"

namespace braid::exchange {

// Thins out a bucket for a plan that sorts it only to keep the first rows of each group. A row is dropped only for one
// of its group that sorts before it, and the plan above still sorts and picks. So any row in doubt can be let through.
class FirstRows {
public:
    // The first `group_columns` keys of `order` make the group.
    FirstRows(const Sort* order, int group_columns, const buffer::RowPacker* packer, TupleTableSlot* spare);

    void start_bucket(uint64 rows);
    // Whether to take() before adding more.
    [[nodiscard]] bool is_full() const;
    // A piece that is longer has to pass by.
    [[nodiscard]] bool accepts(size_t piece_bytes) const { return piece_bytes <= most_bytes_; }
    // `row` is `packed`, unpacked. Rows of one group have the same hash.
    void add(const char* packed, TupleTableSlot* row, uint32 hash);
    // The rows that are left of those added since the last call. Valid until the next add().
    std::span<char> take();

private:
    struct Entry {
        uint32 hash;
        uint32 position;  // of the group's best row in `candidates_`, counted from 1; 0 for a free entry
    };

    int compare(TupleTableSlot* row, std::span<SortSupportData> keys) const;
    void make_best(Entry* entry, const char* packed, uint32 hash);
    void let_through(const char* packed);
    [[nodiscard]] const char* best_of(const Entry& entry) const { return candidates_.data + entry.position - 1; }

    std::span<SortSupportData> keys_;
    size_t group_columns_;
    const buffer::RowPacker* packer_;
    TupleTableSlot* best_;
    size_t most_bytes_;
    StringInfoData candidates_{};
    StringInfoData survivors_{};
    StringInfoData table_memory_{};
    std::span<Entry> table_;
    size_t groups_ = 0;
};

}  // namespace braid::exchange
