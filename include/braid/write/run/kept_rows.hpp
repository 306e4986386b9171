#pragma once

#include "braid/buffer/flat_row.hpp"
#include "braid/write/shared/leaf_state.hpp"

namespace braid::write {

// The source's rows of one round of a change, in their order. They are kept until the round's attempt has succeeded,
// since stock needs them if it does not.
class KeptRows {
public:
    struct Row {
        Row* next;
        HeapTupleHeader source;
        HeapTupleHeader for_writers;  // the same, the row to insert, or null if writers have nothing to do
        policy::LaneId lane;
        RowOutcome stored;
        ChangeOutcome changed;
    };

    KeptRows(size_t most_bytes, size_t most_rows);

    Row* add(TupleTableSlot* source);
    HeapTupleHeader keep(TupleTableSlot* row);
    void clear();

    [[nodiscard]] Row* first() const { return first_; }
    [[nodiscard]] size_t count() const { return count_; }
    [[nodiscard]] size_t weight() const { return weight_; }
    [[nodiscard]] size_t bytes() const { return bytes_; }
    [[nodiscard]] bool is_full() const { return bytes_ >= most_bytes_ || count_ == most_rows_; }

    // Valid until the next call. The slot is for heap tuples.
    TupleTableSlot* put_in_slot(HeapTupleHeader row, TupleTableSlot* slot);

private:
    char* allocate(size_t bytes);

    size_t most_bytes_;
    size_t most_rows_;
    MemoryContext memory_;
    MemoryContext scratch_;
    buffer::RowFormer former_{MaxAllocSize};
    std::span<char> unused_;
    Row* first_ = nullptr;
    Row* last_ = nullptr;
    size_t count_ = 0;
    size_t bytes_ = 0;
    size_t weight_ = 0;
    HeapTupleData tuple_{};
};

}  // namespace braid::write
