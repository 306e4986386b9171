#pragma once

#include "braid/backfill/job.hpp"

namespace braid::backfill {

// Repeats the changes of one table, a mirror's source or a partition of it, in the mirror's target. It works with the
// latest rows at every isolation level, since a batch may have copied a row after the writer's snapshot was taken.
class Follower {
public:
    Follower(Relation table, const Stream& stream, List* identity);

    // Either row may be null.
    void change(Relation table, TupleTableSlot* old_row, TupleTableSlot* new_row);
    void truncate(Relation table);

    [[nodiscard]] Oid target() const { return stream_.target; }

private:
    template <typename Body>
    void as_owner(Body body) const;

    // Unless a command after `written_by` has stored it. Returns its values of the target's own columns, if any.
    std::span<NullableDatum> remove(TupleTableSlot* row, CommandId written_by);
    [[nodiscard]] Relation open_leaf(std::span<Datum> identity) const;
    [[nodiscard]] int place_in_identity(Relation table, AttrNumber column) const;
    void insert(TupleTableSlot* row, std::span<NullableDatum> own_values);

    Stream stream_;  // only its tables and settings
    Oid owner_ = InvalidOid;
    List* identity_;
    List* identity_values_ = NIL;  // of ExprState, in the target's types
    ExprContext* evaluation_;
    List* positions_ = NIL;        // in the table, of the inserted columns
    List* own_columns_ = NIL;      // the names of those that only the target has, which an update leaves as they are
    bool has_every_value_ = true;  // that the target requires; a column may have been dropped or renamed
    List* deferrable_ = NIL;       // the names of the target's constraints
    SPIPlanPtr insert_ = nullptr;
    SPIPlanPtr insert_again_ = nullptr;  // with the own columns too
};

}  // namespace braid::backfill
