#include "braid/write/producer.hpp"

#include "braid/pg/memory.hpp"

namespace braid::write {
namespace {

// How often a producer looks at its own lanes when it has no batch to hand on.
constexpr uint64 kRowsBetweenLooks = 2048;

// As opposed to a cancel or a failure of the server, after which nothing more should be done.
bool is_fault_of_the_data(int sqlstate) {
    constexpr std::array kOthers{ERRCODE_CONNECTION_EXCEPTION,   ERRCODE_TRANSACTION_ROLLBACK,
                                 ERRCODE_INSUFFICIENT_RESOURCES, ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
                                 ERRCODE_OPERATOR_INTERVENTION,  ERRCODE_SYSTEM_ERROR,
                                 ERRCODE_INTERNAL_ERROR};
    return std::ranges::find(kOthers, ERRCODE_TO_CATEGORY(sqlstate)) == kOthers.end();
}

}  // namespace

Producer::Producer(Writer* writer, NumberedInput* input)
    : writer_(writer),
      input_(input),
      spec_(writer->load()->spec),
      router_(writer->load(), &writer->locks(), writer->target(), writer->estate()),
      former_(spec_.largest_buffered_row),
      row_memory_(AllocSetContextCreate(CurrentMemoryContext, "braid row", ALLOCSET_SMALL_SIZES)),
      block_(static_cast<char*>(palloc(spec_.bytes_per_producer)), spec_.bytes_per_producer),
      buffers_(block_, pg::make_array<buffer::Pending>(writer->load()->leaves().size())) {}

bool Producer::start() {
    return writer_->load()->dispatch([](policy::Dispatcher& dispatcher) { return dispatcher.start_producing(); });
}

// An error in a line is held back until all earlier lines have been read, so that the first bad line is the one
// reported. It is raised in any case, unless one of those gets in first.
void Producer::drain_share(PlanState* source) {
    if (input_ == nullptr) {
        drain(source, ExecProcNode(source), [] {});
        return;
    }
    input_->use_writer(writer_);
    MemoryContext memory = CurrentMemoryContext;
    PG_TRY();
    {
        drain(source, ExecProcNode(source), [] {});
    }
    PG_CATCH();
    {
        if (!input_->raised_last_error() || writer_->is_writing() || !is_fault_of_the_data(geterrcode())) {
            PG_RE_THROW();
        }
        MemoryContextSwitchTo(memory);
        ErrorData* error = CopyErrorData();
        FlushErrorState();
        input_->wait_for_earlier_lines();
        ReThrowError(error);
    }
    PG_END_TRY();
}

LaneId Producer::route(TupleTableSlot* row) {
    writer_->locks().serve();
    const LaneId lane = router_.route(row);
    pg::reset_if_used(writer_->estate()->es_per_tuple_exprcontext->ecxt_per_tuple_memory);
    return lane;
}

bool Producer::try_buffer(LaneId lane, uint32 place) {
    if (former_.may_toast()) {
        writer_->locks().request(lane, LeafLocks::kToast);
    }
    char* memory = buffers_.append(lane, former_.size(), former_.weight());
    if (memory != nullptr) {
        former_.store(memory, {line(), place});
    }
    return memory != nullptr;
}

bool Producer::add(LaneId lane, TupleTableSlot* row, uint32 place) {
    // A row's memory must outlast the writing of other batches, which resets the per-tuple context.
    former_.measure(row, row_memory_);
    bool handed_on = false;

    if (lane == Router::kNoLane || former_.weight() > spec_.largest_buffered_row) {
        add_unbuffered(lane, place);
        handed_on = true;
    } else {
        while (!try_buffer(lane, place)) {
            send_all();
            handed_on = true;
        }
        if (buffers_[lane].weight >= spec_.batch_weight) {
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
    former_.measure(row, row_memory_);
    const bool fits = former_.weight() <= spec_.largest_buffered_row && try_buffer(lane, place);
    pg::reset_if_used(row_memory_);
    if (fits && buffers_[lane].weight >= spec_.batch_weight) {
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
    former_.store(segment->rows(), {line(), place});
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

void Producer::stop() {
    send_all();
    writer_->totals().rows_produced = std::exchange(rows_, 0);
    writer_->totals().peak_private_bytes = buffers_.peak_bytes();
    writer_->load()->dispatch([](policy::Dispatcher& dispatcher) { dispatcher.stop_producing(); });
}

void Producer::close() {
    router_.close();
    pfree(block_.data());
}

}  // namespace braid::write
