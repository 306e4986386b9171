#pragma once

#include "braid/pg/server.hpp"

namespace braid::write {

// Tries a row against the target's NOT NULL, CHECK and partition constraints as soon as it is parsed. Its writer would
// find the violation too, but later, perhaps after another line has failed, and without the line's text to show.
class ConstraintProbe {
public:
    // Not for a target with BEFORE triggers, which could still change the row, or foreign leaves, which check nothing.
    ConstraintProbe(Relation target, EState* estate);

    void check(TupleTableSlot* row, ExprContext* context);

private:
    void ask_leaf(ResultRelInfo* leaf, TupleTableSlot* row);

    Relation target_;
    EState* estate_;
    List* not_null_columns_ = NIL;
    ExprState* checks_ = nullptr;
};

}  // namespace braid::write
