#pragma once

#include "braid/write/apply/key_probe.hpp"
#include "braid/write/apply/open_leaves.hpp"
#include "braid/write/plan/change_recipe.hpp"

namespace braid::write {

// A ChangeRecipe, made ready to run on one leaf in one writer.
struct LeafActions {
    // Apart from the leaf's own, because on 15 one cannot serve both inserts and updates of generated columns.
    ResultRelInfo info;
    TupleTableSlot* old_row;
    TupleTableSlot* new_row;
    TupleTableSlot* locked_row;
    List* matched;  // of MergeActionState
    List* only_in_target;
    ExprState* join_condition;
    LockTupleMode update_lock;
    bool has_update_triggers;  // BEFORE each row
    bool has_delete_triggers;
    // In this transaction. After CLUSTER the toasted values are its own, though their rows are not.
    bool may_be_rewritten = false;
    // KeyProbes for the immediate constraints in which the statement may free a key, and those that decide conflicts.
    List* probes;
    List* arbiter_probes;

    // `recipe` has the leaf's columns.
    LeafActions(OpenLeaf* leaf, const OpenLeaves& leaves, const ChangeRecipe& recipe, RowEvents events,
                ExprContext* context);

    // The first whose condition holds for the rows in `context`, or null.
    [[nodiscard]] const MergeActionState* choose(ExprContext* context) const;
    void close() const;

private:
    List* prepare(const List* actions, ExprContext* context);
    void prepare_indexes(OpenLeaf* leaf, const ChangeRecipe& recipe, RowEvents events, EState* estate);
};

}  // namespace braid::write
