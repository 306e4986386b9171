#pragma once

#include "braid/pg/server.hpp"

namespace braid::write {

// Finds the rows that a unique or exclusion index holds against a row. This follows
// check_exclusion_or_unique_constraint(), which does not say which row it found, and takes no snapshot.
class KeyProbe {
public:
    KeyProbe(Relation table, Relation index, EState* estate);

    // Their places, other than `own_place`.
    List* rivals_of(TupleTableSlot* row, ItemPointerData own_place, Snapshot snapshot);

    // That the key or the predicate reads, numbered as pull_varattnos() does.
    [[nodiscard]] const Bitmapset* columns() const { return columns_; }
    [[nodiscard]] bool key_differs(TupleTableSlot* one, TupleTableSlot* other) const;

private:
    Relation table_;
    Relation index_;
    EState* estate_;
    IndexInfo* info_;
    ExprState* predicate_;
    Bitmapset* columns_ = nullptr;
};

}  // namespace braid::write
