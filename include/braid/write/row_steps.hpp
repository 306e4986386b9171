#pragma once

#include "braid/pg/row_reader.hpp"
#include "braid/write/foreign_keys.hpp"
#include "braid/write/shared_load.hpp"

namespace braid::write {

// The steps of inserting a row that only the leader may take, outside parallel mode. They use ModifyTable's own state
// for each leaf, so triggers, policies and RETURNING are set up exactly as on stock.
class RowSteps {
public:
    // `receiver` takes the rows of RETURNING.
    RowSteps(ModifyTableState* statement, DestReceiver* receiver, SharedLoad* load);

    // BEFORE triggers and row-level security. Returns the row to store, in the target's layout, or null to skip it.
    TupleTableSlot* before(LaneId lane, TupleTableSlot* row);
    // Queues AFTER triggers and key checks, checks view options, and sends the row of RETURNING.
    void after(LaneId lane, const RowOutcome& outcome);
    // A leaf that the survey did not see as it is now may have a trigger that deletes rows.
    void check_every_key_from_now_on() { filters_keys_ = false; }
    void end_round() { reader_.release(); }
    void finish();

private:
    struct Leaf {
        ResultRelInfo* info;
        List* foreign_keys;
    };

    void open(LaneId lane, TupleTableSlot* row);
    List* deferred_indexes(ResultRelInfo* leaf, TupleTableSlot* row);

    ModifyTableState* statement_;
    EState* estate_;
    DestReceiver* receiver_;
    SharedLoad* load_;
    std::span<Leaf> leaves_;
    TupleTableSlot* target_slot_;
    ForeignKeyFilter* key_filter_ = nullptr;
    bool filters_keys_ = true;
    pg::RowReader reader_;
};

}  // namespace braid::write
