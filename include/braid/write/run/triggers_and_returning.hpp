#pragma once

#include "braid/pg/row_reader.hpp"
#include "braid/write/run/foreign_key_filter.hpp"
#include "braid/write/run/leader.hpp"
#include "braid/write/run/leader_steps.hpp"
#include "braid/write/run/leaders_indexes.hpp"

namespace braid::write {

// The parts of ExecInsert() that are the leader's. They use ModifyTable's own state for each leaf, so triggers,
// policies and RETURNING are set up exactly as on stock.
class TriggersAndReturning final : public LeaderSteps {
public:
    // `receiver` takes the rows of RETURNING.
    TriggersAndReturning(ModifyTableState* statement, DestReceiver* receiver, const Leader& leader);

    // BEFORE triggers, row-level security and constraints, as far as they need the leader.
    TupleTableSlot* before(LaneId lane, TupleTableSlot* row) override;
    // Adds the leader's index entries, queues AFTER triggers and key checks, checks view options, and sends the row of
    // RETURNING.
    void after(LaneId lane, const RowOutcome& outcome) override;
    // That leaf may have a trigger that deletes rows, so every key is checked from now on.
    void note_unsurveyed_leaf() override { filters_keys_ = false; }
    void end_round() override { reader_.release(); }
    void finish(bool others_have_written) override;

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
    const WritePlan& plan_;
    std::span<const LeafFacts> facts_;
    std::span<Leaf> leaves_;
    TupleTableSlot* target_slot_;
    ForeignKeyFilter* key_filter_ = nullptr;
    bool filters_keys_ = true;
    pg::RowReader reader_;
    LeadersIndexes indexes_;
};

}  // namespace braid::write
