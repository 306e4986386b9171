#pragma once

#include "braid/write/run/attempt.hpp"

namespace braid::write {

// Runs a whole change as one attempt, in which every writer reads a share of the source. That takes a second plan, with
// an executor of its own, so that the stock plan is untouched if the attempt gives way.
class PartialChange {
public:
    // `planned` is from plan_partial_change().
    PartialChange(const PlannedStmt* planned, ModifyTableState* statement);

    // False if it gave way.
    bool run(Admission* admission, WriteReport* report);
    // After that: a row that needs a recheck by ModifyTable, or null.
    TupleTableSlot* next_for_stock();

    // For EXPLAIN. Without a run, this starts the plan for show.
    QueryDesc* query();
    void end();

private:
    void start(int flags);
    uint64 write(Leader* leader, WriteReport* report);

    PlannedStmt* source_plan_;
    Bitmapset* init_params_;
    ModifyTableState* statement_;
    MemoryContext memory_;
    ResourceOwner owner_ = nullptr;  // of what the executor holds, which outlasts the subtransaction
    QueryDesc* query_ = nullptr;
    Tuplestorestate* for_stock_ = nullptr;
    TupleTableSlot* row_for_stock_ = nullptr;
};

}  // namespace braid::write
