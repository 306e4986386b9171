#pragma once

#include "braid/pg/server.hpp"

namespace braid::pg {

// Adds rows to a GIN index past its pending list, as the server does when it empties that list: the rows of each key
// are gathered in memory, and go into the tree together. Any number of processes may do so at once, which is not so for
// the list. Everything is allocated in the current memory context.
class GinFiller {
public:
    GinFiller(Relation table, Relation index, size_t memory_bytes);

    void add(HeapTuple row);
    // Call this until it returns false, and then go on adding or close().
    bool store_next_key();
    [[nodiscard]] bool is_full() const { return gathered_.allocatedMemory >= memory_bytes_; }
    void close();

private:
    void begin_gathering();

    size_t memory_bytes_;
    EState* estate_;  // its own, since the caller's may be in the middle of a row
    IndexInfo* info_;
    ExprState* predicate_;
    TupleTableSlot* slot_;
    MemoryContext memory_;
    GinState* state_;
    BuildAccumulator gathered_{};
    bool is_storing_ = false;
};

}  // namespace braid::pg
