#pragma once

#include "braid/write/pipeline/change_source.hpp"
#include "braid/write/pipeline/conflict_keys.hpp"
#include "braid/write/run/attempt.hpp"
#include "braid/write/run/change_steps.hpp"
#include "braid/write/run/kept_rows.hpp"

namespace braid::write {

// Runs a change on its stock source, a round at a time:
//
//   fill     the leader reads rows, finds their lanes and keeps them;
//   attempt  writers change the target;
//   replay   the leader takes each row's later steps, and gives ModifyTable the rows that were left to it.
//
// The source runs once, outside any attempt. Earlier rounds hold only rows that stock would hold by now, so giving way
// undoes just the present one. Stock then takes its rows, and the rest of the source.
class ChangeRounds {
public:
    ChangeRounds(Admission* admission, ModifyTableState* statement, PlanState* source, TupleTableSlot* first_row,
                 WriteReport* report);

    NextRow next();

private:
    // A leaf that rows are inserted into.
    struct Destination {
        ResultRelInfo* info;
        ConflictKeys* keys;
        bool is_fit;
    };

    void fill();
    void choose_lane(KeptRows::Row* kept, TupleTableSlot* row);
    void choose_destination(KeptRows::Row* kept, TupleTableSlot* source_row, TupleTableSlot* new_row);
    [[nodiscard]] bool is_worth_an_attempt() const;
    uint64 write(Leader* leader, WriteReport* report);
    void add_leaders_entries(const Leader& leader);
    std::optional<NextRow> replay();
    [[nodiscard]] LaneId leaf_of(const KeptRows::Row* row) const {
        return row->lane % static_cast<LaneId>(leaves_.size());
    }

    Attempts attempts_;
    const WritePlan& plan_;
    std::span<const LeafFacts> leaves_;
    ModifyTableState* statement_;
    EState* estate_;
    RowSource source_;
    TupleTableSlot* first_row_;
    const ChangeRecipe recipe_;
    TargetRowLanes target_lanes_;
    InsertSteps inserts_;
    ChangeSteps changes_;
    std::span<Destination> destinations_;
    KeptRows rows_;
    TupleTableSlot* source_slot_;
    TupleTableSlot* target_slot_;
    KeptRows::Row* unreplayed_ = nullptr;
    bool is_stocks_ = false;  // this round, and all that follows
    bool source_ended_ = false;
};

}  // namespace braid::write
