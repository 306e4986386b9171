#include "braid/write/run/rounds.hpp"

#include "braid/pg/memory.hpp"
#include "braid/write/pipeline/error_lines.hpp"

namespace braid::write {

Rounds::Rounds(Leader* leader, LeaderSteps* steps, RowSource* source, TupleTableSlot* first_row)
    : leader_(leader),
      producer_(leader->producer()),
      work_(leader->plan().work),
      estate_(source->plan()->state),
      source_(source),
      first_row_(first_row),
      steps_(steps),
      ways_(pg::make_array<Way>(leader->leaves().size())),
      spooled_row_(ExecInitExtraTupleSlot(estate_, ExecGetResultType(source->plan()), &TTSOpsMinimalTuple)) {
    Assert(work_.needs_rounds());
    const size_t rows = leader->outcomes().size();
    log_ = {static_cast<Logged*>(palloc(rows * sizeof(Logged))), rows};
}

NextRow Rounds::next() {
    while (!source_ended_ || is_replaying_) {
        if (const std::optional<NextRow> row = is_replaying_ ? replay() : fill()) {
            return *row;
        }
    }
    steps_->finish(leader_->others_have_written());
    return {};
}

// Returns a row for ModifyTable, or nothing once the round is written.
std::optional<NextRow> Rounds::fill() {
    if (!work_.before_rows && !leader_->in_round()) {
        leader_->start_round();
    }
    // In a round with steps before the writers, these start when the buffers are full, and that ends the filling.
    while (logged_ < log_.size() && !(work_.before_rows && leader_->in_round())) {
        pg::reset_if_used(GetPerTupleMemoryContext(estate_));
        TupleTableSlot* row = first_row_ != nullptr ? std::exchange(first_row_, nullptr) : source_->next();
        if (TupIsNull(row)) {
            source_ended_ = true;
            break;
        }
        const LaneId lane = producer_.route(row);
        const Way way = way_of(lane);
        if (way == Way::Writers) {
            store(lane, row);
        } else if (!work_.after_rows && (way == Way::StockBesideWorkers || !leader_->in_round())) {
            return for_stock(lane, row);
        } else {
            spool(lane, row);
        }
    }
    if (!source_ended_) {
        leader_->expect_many_rows();
    }
    if (!leader_->in_round()) {
        leader_->start_round();
    }
    leader_->finish_round();
    is_replaying_ = true;
    return std::nullopt;
}

Rounds::Way Rounds::way_of(LaneId lane) {
    if (lane == Router::kNoLane) {
        return Way::Stock;
    }
    if (ways_[lane] == Way::Unknown) {
        const LeafFacts& facts = leader_->leaves()[lane];
        if (!leader_->locks().await(lane, LeafLockRequests::kHeap)) {
            ways_[lane] = Way::Stock;
        } else if (facts.is_foreign) {
            ways_[lane] = facts.is_plain_postgres_fdw ? Way::StockBesideWorkers : Way::Stock;
        } else {
            ways_[lane] = Way::Writers;
        }
    }
    return ways_[lane];
}

void Rounds::store(LaneId lane, TupleTableSlot* row) {
    row = steps_->before(lane, row);
    if (row == nullptr) {
        return;
    }
    const uint32 place = work_.after_rows ? log(lane, false) : 0;
    if (!leader_->in_round()) {
        if (producer_.try_hold(lane, row, place)) {
            return;
        }
        leader_->expect_many_rows();
        leader_->start_round();
    }
    if (producer_.add(lane, row, place)) {
        leader_->add_workers_if_behind();
    }
}

void Rounds::spool(LaneId lane, TupleTableSlot* row) {
    if (spool_ == nullptr) {
        spool_ = tuplestore_begin_heap(false, false, static_cast<int>(leader_->plan().memory.round_bytes / 1024));
    }
    tuplestore_puttupleslot(spool_, row);
    log(lane, true);
}

uint32 Rounds::log(LaneId lane, bool is_spooled) {
    Assert(logged_ < log_.size() && !is_replaying_);
    log_[logged_] = {source_->line(), static_cast<uint64>(lane + 1), is_spooled};
    leader_->outcomes()[logged_] = {};
    return logged_++;
}

// Returns a row for ModifyTable, or nothing once all are done.
std::optional<NextRow> Rounds::replay() {
    Assert(!leader_->in_round());
    while (replayed_ < logged_) {
        CHECK_FOR_INTERRUPTS();
        const Logged entry = log_[replayed_];
        const RowOutcome& outcome = leader_->outcomes()[replayed_++];
        const LaneId lane = static_cast<LaneId>(entry.lane_plus_one) - 1;
        blame_line(entry.line);
        if (entry.is_spooled) {
            if (lane == Router::kNoLane || !leader_->locks().await(lane, LeafLockRequests::kHeap)) {
                steps_->note_unsurveyed_leaf();
            }
            tuplestore_gettupleslot(spool_, true, false, spooled_row_);
            return for_stock(lane, spooled_row_);
        }
        if (ItemPointerIsValid(&outcome.place)) {
            pg::reset_if_used(GetPerTupleMemoryContext(estate_));
            if (TupleTableSlot* returned = steps_->after(lane, outcome)) {
                return NextRow{NextRow::Kind::Returning, returned};
            }
        }
    }
    blame_line(0);
    steps_->end_round();
    if (spool_ != nullptr) {
        ExecClearTuple(spooled_row_);
        tuplestore_end(std::exchange(spool_, nullptr));
    }
    logged_ = replayed_ = 0;
    is_replaying_ = false;
    return std::nullopt;
}

NextRow Rounds::for_stock(LaneId lane, TupleTableSlot* row) const {
    const LeafFacts* facts = lane == Router::kNoLane ? nullptr : &leader_->leaves()[lane];
    return {NextRow::Kind::ForStock, row, facts != nullptr && facts->is_foreign ? facts->oid : InvalidOid};
}

}  // namespace braid::write
