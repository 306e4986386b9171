#pragma once

#include "braid/pg/server.hpp"

namespace braid::pg {

// Lets the node below a ModifyTable send a row of RETURNING up through it. The node returns no row, so ModifyTable
// stops as at the end of its input. Its AFTER STATEMENT triggers are hidden for that moment. A wrapper around it then
// takes back the end, and returns the row. This relies on the last lines of ExecModifyTable().
class ReturningDetour {
public:
    // `Below` is the state of the node below, with this object as its member `detour`.
    template <typename Below>
    void install(ModifyTableState* parent) {
        parent_ = parent;
        if (castNode(ModifyTable, parent->ps.plan)->returningLists != NIL) {
            modify_table_ = parent->ps.ExecProcNodeReal;
            ExecSetExecProcNode(&parent->ps, [](PlanState* self) {
                return reinterpret_cast<Below*>(outerPlanState(self))->detour.run();
            });
        }
    }

    // The node below must return what this returns.
    TupleTableSlot* send(TupleTableSlot* row) {
        Assert(modify_table_ != nullptr && row_ == nullptr);
        row_ = row;
        hidden_triggers_ = std::exchange(parent_->rootResultRelInfo->ri_TrigDesc, nullptr);
        return nullptr;
    }

private:
    TupleTableSlot* run() {
        TupleTableSlot* own = modify_table_(&parent_->ps);
        if (row_ == nullptr) {
            return own;
        }
        parent_->rootResultRelInfo->ri_TrigDesc = hidden_triggers_;
        parent_->mt_done = false;
        return std::exchange(row_, nullptr);
    }

    ModifyTableState* parent_ = nullptr;
    ExecProcNodeMtd modify_table_ = nullptr;
    TupleTableSlot* row_ = nullptr;
    TriggerDesc* hidden_triggers_ = nullptr;
};

}  // namespace braid::pg
