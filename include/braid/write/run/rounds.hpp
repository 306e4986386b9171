#pragma once

#include "braid/write/run/leader.hpp"
#include "braid/write/run/leader_steps.hpp"

namespace braid::write {

// Runs a load that has work which only the leader may do. Parallel mode binds the leader too, so the load alternates:
//
//   fill     the leader reads the stock source, takes each row's earlier steps, and buffers it;
//   write    writers store the rows, and note where;
//   replay   the leader takes each stored row's later steps, in the order of the source.
//
// When no step comes before the writers, filling and writing overlap.
class Rounds {
public:
    Rounds(Leader* leader, LeaderSteps* steps, RowSource* source, TupleTableSlot* first_row);

    // Goes on until it meets a row that ModifyTable must insert: one for a foreign table, or for a leaf that has
    // changed since the survey. It also stops for each row of RETURNING.
    NextRow next();

private:
    enum class Way : uint8_t {
        Unknown,
        Writers,
        Stock,
        StockBesideWorkers,  // ModifyTable can insert it in parallel mode
    };

    struct Logged {
        uint64 line : 40;
        uint64 lane_plus_one : 23;
        uint64 is_spooled : 1;
    };

    std::optional<NextRow> fill();
    std::optional<NextRow> replay();
    Way way_of(LaneId lane);
    void store(LaneId lane, TupleTableSlot* row);
    void spool(LaneId lane, TupleTableSlot* row);
    uint32 log(LaneId lane, bool is_spooled);
    [[nodiscard]] NextRow for_stock(LaneId lane, TupleTableSlot* row) const;

    Leader* leader_;
    Producer& producer_;
    const LeaderWork work_;
    EState* estate_;
    RowSource* source_;
    TupleTableSlot* first_row_;
    LeaderSteps* steps_;
    std::span<Way> ways_;
    std::span<Logged> log_;
    size_t logged_ = 0;
    size_t replayed_ = 0;
    Tuplestorestate* spool_ = nullptr;
    TupleTableSlot* spooled_row_;
    bool is_replaying_ = false;
    bool source_ended_ = false;
};

}  // namespace braid::write
