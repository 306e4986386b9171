#include "braid/write/rounds.hpp"

#include "braid/pg/memory.hpp"

namespace braid::write {

Rounds::Rounds(Load* load, ModifyTableState* statement, DestReceiver* receiver, PlanState* source,
               TupleTableSlot* first)
    : load_(load),
      producer_(load->producer()),
      work_(load->shared()->spec.work),
      estate_(statement->ps.state),
      source_(source),
      first_row_(first),
      steps_(statement, receiver, load->shared()),
      ways_(pg::make_array<Way>(load->shared()->leaves().size())),
      spooled_row_(ExecInitExtraTupleSlot(estate_, ExecGetResultType(source), &TTSOpsMinimalTuple)) {
    const size_t rows = load->shared()->outcomes().size();
    log_ = {static_cast<Logged*>(palloc(rows * sizeof(Logged))), rows};
}

Rounds::StockRow Rounds::next() {
    while (!source_ended_ || is_replaying_) {
        if (const std::optional<StockRow> row = is_replaying_ ? replay() : fill()) {
            return *row;
        }
    }
    steps_.finish();
    return {nullptr, InvalidOid};
}

// Returns a row for ModifyTable, or nothing once the round is written.
std::optional<Rounds::StockRow> Rounds::fill() {
    if (!work_.before_rows && !load_->in_round()) {
        load_->start_round(nullptr);
    }
    // In a round with steps before the writers, these start when the buffers are full, and that ends the filling.
    while (logged_ < log_.size() && !(work_.before_rows && load_->in_round())) {
        pg::reset_if_used(GetPerTupleMemoryContext(estate_));
        TupleTableSlot* row = first_row_ != nullptr ? std::exchange(first_row_, nullptr) : ExecProcNode(source_);
        if (TupIsNull(row)) {
            source_ended_ = true;
            break;
        }
        const LaneId lane = producer_->route(row);
        const Way way = way_of(lane);
        if (way == Way::Writers) {
            store(lane, row);
        } else if (!work_.after_rows && (way == Way::StockBesideWorkers || !load_->in_round())) {
            return for_stock(lane, row);
        } else {
            spool(lane, row);
        }
    }
    if (!source_ended_) {
        load_->expect_many_rows();
    }
    if (!load_->in_round()) {
        load_->start_round(nullptr);
    }
    load_->finish_round();
    is_replaying_ = true;
    return std::nullopt;
}

Rounds::Way Rounds::way_of(LaneId lane) {
    if (lane == Router::kNoLane) {
        return Way::Stock;
    }
    if (ways_[lane] == Way::Unknown) {
        const LeafFacts& facts = load_->shared()->leaves()[lane].facts;
        if (!load_->locks().await(lane, LeafLocks::kHeap)) {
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
    row = steps_.before(lane, row);
    if (row == nullptr) {
        return;
    }
    const uint32 place = work_.after_rows ? log(lane, false) : 0;
    if (!load_->in_round()) {
        if (producer_->try_hold(lane, row, place)) {
            return;
        }
        load_->expect_many_rows();
        load_->start_round(nullptr);
    }
    if (producer_->add(lane, row, place)) {
        load_->add_workers_if_behind();
    }
}

void Rounds::spool(LaneId lane, TupleTableSlot* row) {
    if (spool_ == nullptr) {
        spool_ = tuplestore_begin_heap(false, false, static_cast<int>(load_->shared()->spec.round_bytes / 1024));
    }
    tuplestore_puttupleslot(spool_, row);
    log(lane, true);
}

uint32 Rounds::log(LaneId lane, bool is_spooled) {
    log_[logged_] = {producer_->line(), static_cast<uint64>(lane + 1), is_spooled};
    load_->shared()->outcomes()[logged_] = {};
    return logged_++;
}

// Returns a row for ModifyTable, or nothing once all are done.
std::optional<Rounds::StockRow> Rounds::replay() {
    while (replayed_ < logged_) {
        CHECK_FOR_INTERRUPTS();
        const Logged entry = log_[replayed_];
        const RowOutcome& outcome = load_->shared()->outcomes()[replayed_++];
        const LaneId lane = static_cast<LaneId>(entry.lane_plus_one) - 1;
        blame_line(entry.line);
        if (entry.is_spooled) {
            if (lane == Router::kNoLane || !load_->locks().await(lane, LeafLocks::kHeap)) {
                steps_.check_every_key_from_now_on();
            }
            tuplestore_gettupleslot(spool_, true, false, spooled_row_);
            return for_stock(lane, spooled_row_);
        }
        if (ItemPointerIsValid(&outcome.place)) {
            pg::reset_if_used(GetPerTupleMemoryContext(estate_));
            steps_.after(lane, outcome);
        }
    }
    blame_line(0);
    steps_.end_round();
    if (spool_ != nullptr) {
        ExecClearTuple(spooled_row_);
        tuplestore_end(std::exchange(spool_, nullptr));
    }
    logged_ = replayed_ = 0;
    is_replaying_ = false;
    return std::nullopt;
}

Rounds::StockRow Rounds::for_stock(LaneId lane, TupleTableSlot* row) const {
    const LeafFacts* facts = lane == Router::kNoLane ? nullptr : &load_->shared()->leaves()[lane].facts;
    return {row, facts != nullptr && facts->is_foreign ? facts->oid : InvalidOid};
}

}  // namespace braid::write
