#include "braid/write/pipeline/producer.hpp"

#include "braid/pg/memory.hpp"

namespace braid::write {
namespace {

// How often a producer looks at its own lanes when it has no batch to hand on.
constexpr uint64 kRowsBetweenLooks = 2048;

}  // namespace

Producer::Producer(RowSource* source, const Router& router, Writer* writer, const WritePlan& plan)
    : writer_(writer),
      source_(source),
      memory_(plan.memory),
      router_(router),
      lanes_(static_cast<LaneId>(plan.lanes_for(router.lanes()))),
      former_(memory_.largest_buffered_row),
      row_memory_(AllocSetContextCreate(CurrentMemoryContext, "braid row", ALLOCSET_SMALL_SIZES)),
      block_(static_cast<char*>(palloc(memory_.bytes_per_producer)), memory_.bytes_per_producer),
      buffers_(block_, pg::make_array<buffer::Pending>(lanes_)) {}

bool Producer::start() {
    Assert(!is_in_round_);
    return is_in_round_ = writer_->start_producing();
}

LaneId Producer::route(TupleTableSlot* row) {
    writer_->locks().serve();
    return router_.route(row);
}

bool Producer::try_buffer(LaneId lane, uint32 place) {
    if (former_.may_toast()) {
        writer_->locks().request(lane % router_.lanes(), LeafLockRequests::kToast);
    }
    char* memory = buffers_.append(lane, former_.size(), former_.weight());
    if (memory != nullptr) {
        former_.store(memory, {source_->line(), place});
    }
    return memory != nullptr;
}

bool Producer::add(LaneId lane, TupleTableSlot* row, uint32 place) {
    Assert(is_in_round_);
    // A row's memory must outlast the writing of other batches, which resets the per-tuple context.
    former_.measure(row, row_memory_);
    bool handed_on = false;

    if (lane == Router::kNoLane || former_.weight() > memory_.largest_buffered_row) {
        add_unbuffered(lane, place);
        handed_on = true;
    } else {
        while (!try_buffer(lane, place)) {
            send_all();
            handed_on = true;
        }
        if (buffers_[lane].weight >= memory_.batch_weight) {
            send(lane);
            handed_on = true;
        }
    }
    pg::reset_if_used(row_memory_);
    if (++rows_ % kRowsBetweenLooks == 0) {
        writer_->catch_up();
    }
    return handed_on;
}

bool Producer::try_hold(LaneId lane, TupleTableSlot* row, uint32 place) {
    Assert(!is_in_round_ && lane != Router::kNoLane);
    former_.measure(row, row_memory_);
    const bool fits = former_.weight() <= memory_.largest_buffered_row && try_buffer(lane, place);
    pg::reset_if_used(row_memory_);
    if (fits && buffers_[lane].weight >= memory_.batch_weight) {
        held_ = lappend(held_, pg::make<Held>(lane, std::exchange(buffers_[lane], {})));
    }
    rows_ += fits ? 1 : 0;
    return fits;
}

bool Producer::send_held_batch() {
    if (held_sent_ == list_length(held_)) {
        list_free_deep(std::exchange(held_, NIL));
        held_sent_ = 0;
        return false;
    }
    const auto* held = static_cast<const Held*>(list_nth(held_, held_sent_++));
    writer_->submit(held->lane, held->rows);
    writer_->catch_up();
    return true;
}

void Producer::add_unbuffered(LaneId lane, uint32 place) {
    const auto size = static_cast<uint32>(former_.size());
    auto* segment =
        new (MemoryContextAlloc(row_memory_, sizeof(buffer::Segment) + size)) buffer::Segment{0, size, size};
    former_.store(segment->rows(), {source_->line(), place});
    const buffer::Pending row{segment, segment, size, static_cast<uint32>(Min(former_.weight(), MaxAllocSize)), 1};
    if (lane == Router::kNoLane) {
        writer_->set_aside(row);
    } else {
        send(lane);
        writer_->write_now(lane, row);
    }
}

void Producer::send(LaneId lane) {
    buffer::Pending& pending = buffers_[lane];
    if (pending.rows > 0) {
        writer_->submit(lane, pending);
        pending.clear();
        writer_->catch_up();
    }
}

void Producer::send_all() {
    for (LaneId lane = 0; lane < lanes_; ++lane) {
        send(lane);
    }
    buffers_.reset();
}

void Producer::stop() {
    Assert(is_in_round_ && held_ == NIL);
    send_all();
    writer_->stop_producing(std::exchange(rows_, 0), buffers_.peak_bytes());
    is_in_round_ = false;
}

void Producer::close() {
    Assert(!is_in_round_ && rows_ == 0);
    router_.close();
    pfree(block_.data());
}

}  // namespace braid::write
