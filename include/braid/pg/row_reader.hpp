#pragma once

#include "braid/pg/server.hpp"

namespace braid::pg {

// Reads back rows that this transaction has just inserted, which its snapshot cannot see. It keeps the last page
// pinned, since such rows mostly lie side by side.
class RowReader {
public:
    // `ring` is the one that the rows were written through, if any.
    explicit RowReader(BufferAccessStrategy ring) : ring_(ring) {}

    // The tuple is valid until the next call.
    HeapTuple read(Relation table, BlockNumber block, OffsetNumber offset) {
        if (RelationGetRelid(table) != tuple_.t_tableOid || block != block_) {
            release();
            buffer_ = ReadBufferExtended(table, MAIN_FORKNUM, block, RBM_NORMAL, ring_);
            block_ = block;
            tuple_.t_tableOid = RelationGetRelid(table);
        }
        LockBuffer(buffer_, BUFFER_LOCK_SHARE);
        Page page = BufferGetPage(buffer_);
        ItemId item = PageGetItemId(page, offset);
        Assert(ItemIdIsNormal(item));
        tuple_.t_data = reinterpret_cast<HeapTupleHeader>(PageGetItem(page, item));
        tuple_.t_len = ItemIdGetLength(item);
        LockBuffer(buffer_, BUFFER_LOCK_UNLOCK);
        ItemPointerSet(&tuple_.t_self, block, offset);
        return &tuple_;
    }

    [[nodiscard]] Buffer buffer() const { return buffer_; }

    void release() {
        if (BufferIsValid(buffer_)) {
            ReleaseBuffer(std::exchange(buffer_, InvalidBuffer));
        }
        block_ = InvalidBlockNumber;
    }

private:
    BufferAccessStrategy ring_;
    Buffer buffer_ = InvalidBuffer;
    BlockNumber block_ = InvalidBlockNumber;
    HeapTupleData tuple_{};
};

}  // namespace braid::pg
