#pragma once

#include "braid/buffer/packed_row.hpp"
#include "braid/exchange/piece_store.hpp"
#include "braid/policy/key_set.hpp"

namespace braid::exchange {

// What one participant has put into one bucket.
struct BucketShare {
    PiecePlace last_piece;
    uint64 rows;
    uint64 bytes;
};

// One input's shares: a row of buckets for each participant.
struct ShareTable {
    BucketShare* shares;
    uint32 buckets;
    int participants;

    [[nodiscard]] BucketShare& at(int participant, uint32 bucket) const {
        return shares[participant * buckets + bucket];
    }
};

// How much memory one participant's bucket buffers take.
size_t buffer_bytes();

// Collects one participant's rows by bucket, and stores them a piece at a time.
class Spreader {
public:
    Spreader(PieceStore* store, ShareTable table, int participant, buffer::RowPacker* packer, bool ignores_duplicates);

    // Comes first for each row. False if the row need not be stored, since one with the same bytes has been.
    bool measure(TupleTableSlot* row);
    // The caller resets the current memory context afterwards.
    void add(uint32 bucket);
    // Returns the bytes of buffer that it used.
    size_t finish();

private:
    bool is_recent();
    void store(uint32 bucket, const buffer::Pending& rows);
    void store_all();

    PieceStore* store_;
    ShareTable table_;
    int participant_;
    std::span<char> block_;
    buffer::DestinationBuffers buffers_;
    buffer::RowPacker* packer_;
    uint32 size_ = 0;

    policy::KeySet* recent_rows_;  // null once that no longer shrinks the input
    int64 dropped_less_kept_ = 0;
};

}  // namespace braid::exchange
