#include "braid/write/producer.hpp"

#include "braid/pg/memory.hpp"

namespace braid::write {
namespace {

// How often a producer looks at its own lanes when it has no batch to hand on.
constexpr uint64 kRowsBetweenLooks = 2048;

}  // namespace

Producer* Producer::start(Writer* writer) {
    const bool source_is_open =
        writer->load()->dispatch([](policy::Dispatcher& dispatcher) { return dispatcher.start_producing(); });
    return source_is_open ? pg::make<Producer>(writer) : nullptr;
}

Producer::Producer(Writer* writer)
    : writer_(writer),
      spec_(writer->load()->spec),
      router_(writer->load(), &writer->locks(), writer->target(), writer->estate()),
      former_(spec_.largest_buffered_row),
      row_memory_(AllocSetContextCreate(CurrentMemoryContext, "braid row", ALLOCSET_SMALL_SIZES)),
      block_(static_cast<char*>(palloc(spec_.bytes_per_producer)), spec_.bytes_per_producer),
      buffers_(block_, pg::make_array<buffer::Pending>(writer->load()->leaves().size())) {}

bool Producer::add(TupleTableSlot* row) {
    ExprContext* per_row = writer_->estate()->es_per_tuple_exprcontext;
    writer_->locks().serve();
    const LaneId lane = router_.route(row);
    // A row's memory must outlast the writing of other batches, which resets the per-tuple context.
    former_.measure(row, row_memory_);
    bool handed_on = false;

    if (lane == Router::kNoLane || former_.weight() > spec_.largest_buffered_row) {
        add_unbuffered(lane);
        handed_on = true;
    } else {
        if (former_.may_toast()) {
            writer_->locks().request(lane, LeafLocks::kToast);
        }
        char* place = buffers_.append(lane, former_.size(), former_.weight());
        if (place == nullptr) {
            send_all();
            handed_on = true;
            place = buffers_.append(lane, former_.size(), former_.weight());
        }
        former_.store(place, rows_);
        if (buffers_[lane].weight >= spec_.batch_weight) {
            send(lane);
            handed_on = true;
        }
    }
    pg::reset_if_used(per_row->ecxt_per_tuple_memory);
    pg::reset_if_used(row_memory_);
    if (++rows_ % kRowsBetweenLooks == 0) {
        writer_->catch_up();
    }
    return handed_on;
}

void Producer::add_unbuffered(LaneId lane) {
    const auto size = static_cast<uint32>(former_.size());
    auto* segment =
        new (MemoryContextAlloc(row_memory_, sizeof(buffer::Segment) + size)) buffer::Segment{0, size, size};
    former_.store(segment->rows(), rows_);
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
    const auto lanes = static_cast<LaneId>(writer_->load()->leaves().size());
    for (LaneId lane = 0; lane < lanes; ++lane) {
        send(lane);
    }
    buffers_.reset();
}

void Producer::finish() {
    send_all();
    router_.close();
    pfree(block_.data());
    writer_->totals().rows_produced = rows_;
    writer_->totals().peak_private_bytes = buffers_.peak_bytes();
    writer_->load()->dispatch([](policy::Dispatcher& dispatcher) { dispatcher.stop_producing(); });
}

}  // namespace braid::write
