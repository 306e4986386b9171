#pragma once

#include "braid/pg/change_compat.hpp"
#include "braid/write/plan/leaf_facts.hpp"

namespace braid::write {

// What an UPDATE, DELETE, MERGE or ON CONFLICT does with a row, in one form for all: that of MERGE. In its expressions
// the target's row is the scan tuple, and the source's row or EXCLUDED is the inner one. The statement's parameters are
// constants, and its columns are the target's.
struct ChangeRecipe {
    CmdType operation;
    List* source_columns;  // a TargetEntry with a NULL for each
    List* matched;         // of MergeAction, as are the next two
    List* only_in_target;
    List* only_in_source;
    List* join_condition;
    List* policies;  // of WithCheckOption, other than for inserts

    static ChangeRecipe of(ModifyTableState* statement);
    static RowEvents events_of(const ModifyTable* plan);

    // With the columns of a leaf in place of the target's, which is entry `target_index` of the range table.
    [[nodiscard]] ChangeRecipe for_leaf(Relation leaf, Relation target, Index target_index) const;

    [[nodiscard]] const char* to_text() const;
    static ChangeRecipe from_text(const char* text);
};

// The policies and check options of a write, with the target's columns.
List* check_options_of(ModifyTableState* statement);

// A sub-query belongs to the leader's plan.
bool can_be_sent_to_writers(const List* expressions);

}  // namespace braid::write
