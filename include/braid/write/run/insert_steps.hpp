#pragma once

#include "braid/pg/row_reader.hpp"
#include "braid/write/run/foreign_key_filter.hpp"
#include "braid/write/run/leader.hpp"
#include "braid/write/run/leader_steps.hpp"
#include "braid/write/run/leaders_indexes.hpp"

namespace braid::write {

// The parts of ExecInsert() that are the leader's. They use ModifyTable's own state for each leaf, so triggers,
// policies and RETURNING are set up exactly as on stock.
class InsertSteps final : public LeaderSteps {
public:
    // Without `indexes`, the caller adds the leader's index entries.
    InsertSteps(ModifyTableState* statement, const WritePlan& plan, std::span<const LeafFacts> leaves,
                BufferAccessStrategy ring, LeadersIndexes* indexes);

    // The server's own routing, for a row in the target's layout.
    ResultRelInfo* route(TupleTableSlot* row);

    // BEFORE triggers, row-level security and constraints, as far as they need the leader.
    TupleTableSlot* before(LaneId lane, TupleTableSlot* row) override;
    // Adds the leader's index entries, queues AFTER triggers and key checks, and checks view options.
    TupleTableSlot* after(LaneId lane, const RowOutcome& outcome) override;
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

    ModifyTableState* statement_;
    EState* estate_;
    const WritePlan& plan_;
    std::span<const LeafFacts> facts_;
    std::span<Leaf> leaves_;
    TupleTableSlot* target_slot_;
    ForeignKeyFilter* key_filter_ = nullptr;
    bool filters_keys_ = true;
    pg::RowReader reader_;
    LeadersIndexes* indexes_;
};

// A writer reports only that some deferrable key may be violated. Checking another one again does no harm, provided
// that the row is in its index. This returns those indexes.
List* deferred_indexes(ModifyTableState* statement, ResultRelInfo* leaf, TupleTableSlot* row);

}  // namespace braid::write
