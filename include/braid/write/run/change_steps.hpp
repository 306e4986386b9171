#pragma once

#include "braid/write/run/insert_steps.hpp"

namespace braid::write {

// The parts of ExecUpdate() and ExecDelete() that are the leader's, after an attempt has succeeded: AFTER triggers,
// foreign keys, transition tables, check options and RETURNING. They use ModifyTable's own state for each leaf.
class ChangeSteps {
public:
    ChangeSteps(ModifyTableState* statement, const WritePlan& plan, std::span<const LeafFacts> leaves,
                InsertSteps* inserts);

    // Returns the row of RETURNING, if any. `leaf` is where the row was, or where it was inserted.
    TupleTableSlot* after(LaneId leaf, ResultRelInfo* routed, TupleTableSlot* source_row, const RowOutcome& stored,
                          const ChangeOutcome& changed);

private:
    TupleTableSlot* after_update(ResultRelInfo* leaf, const RowOutcome& stored, ItemPointerData old_place);
    TupleTableSlot* after_delete(ResultRelInfo* leaf, ItemPointerData old_place);
    TupleTableSlot* after_move(ResultRelInfo* from, const RowOutcome& stored, const ChangeOutcome& changed);
    ResultRelInfo* destination_of(LaneId leaf, ItemPointerData place);
    TupleTableSlot* returning(ResultRelInfo* leaf, TupleTableSlot* old_row, TupleTableSlot* new_row);
    void name_action(CmdType command);

    ModifyTableState* statement_;
    EState* estate_;
    const WritePlan& plan_;
    std::span<const LeafFacts> leaves_;
    InsertSteps* inserts_;
    std::span<ResultRelInfo*> destinations_;
    MergeActionState* action_;
};

}  // namespace braid::write
