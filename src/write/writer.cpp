#include "braid/write/writer.hpp"

#include "braid/pg/compat.hpp"
#include "braid/pg/memory.hpp"
#include "braid/write/numbered_input.hpp"
#include "braid/write/progress.hpp"

namespace braid::write {
namespace {

using policy::Batch;
using policy::Dispatcher;
using policy::Placement;

uint64 now_ns() {
    instr_time now;
    INSTR_TIME_SET_CURRENT(now);
    return static_cast<uint64>(INSTR_TIME_GET_DOUBLE(now) * 1e9);
}

// The writer has an executor state of its own, since it resets per-tuple memory while the source's row is in use.
EState* make_writer_estate(const SharedLoad* load, EState* statement) {
    if (statement->es_partition_directory == nullptr) {
        statement->es_partition_directory =
            CreatePartitionDirectory(statement->es_query_cxt, !IsolationUsesXactSnapshot());
    }
    EState* estate = make_bare_estate(statement);
    estate->es_partition_directory = statement->es_partition_directory;
    estate->es_output_cid = load->spec.command;
    MakePerTupleExprContext(estate);
    return estate;
}

ResultRelInfo open_target(const LoadSpec& spec) {
    ResultRelInfo target;
    InitResultRelInfo(&target, table_open(spec.target, RowExclusiveLock), spec.target_index, nullptr, 0);
    return target;
}

Batch batch_for(LaneId lane, const buffer::Pending& rows) {
    return {lane, SharedLoad::queue_bytes_for(rows.flat_size()), rows.weight, rows.rows};
}

}  // namespace

EState* make_bare_estate(const EState* statement) {
    EState* estate = CreateExecutorState();
    pg::share_range_table(estate, statement);
    estate->es_plannedstmt = makeNode(PlannedStmt);
    estate->es_snapshot = statement->es_snapshot;
    estate->es_sourceText = statement->es_sourceText;
    return estate;
}

Writer::Writer(SharedLoad* load, WriterId id, EState* statement)
    : load_(load),
      id_(id),
      estate_(make_writer_estate(load, statement)),
      target_(open_target(load->spec)),
      locks_(load, id == policy::kLeader),
      leaves_(load, id, &locks_, &target_, estate_),
      sorted_indexes_(load, &leaves_, &locks_),
      batch_writer_(load, &leaves_, &sorted_indexes_, &target_, estate_),
      strays_(load, id, RelationGetDescr(target_.ri_RelationDesc)) {}

Writer* Writer::join(SharedLoad* load, EState* statement) {
    const WriterId id = load->dispatch([&](Dispatcher& dispatcher) {
        const WriterId joined = dispatcher.join();
        load->register_process(joined);
        progress::set_writers(load->spec.progress_slot, dispatcher.writers());
        return joined;
    });
    return pg::make<Writer>(load, id, statement);
}

// Every wait of a writer is this loop. It retries `attempt` under the lock, writes any batch that it may take in the
// meantime, and sleeps only when there is none. Returns whether the first attempt failed.
template <typename Attempt>
bool Writer::work_until(Attempt attempt) {
    for (bool waited = false;; waited = true) {
        CHECK_FOR_INTERRUPTS();
        locks_.serve();
        std::optional<Batch> batch;
        const bool done = load_->dispatch([&](Dispatcher& dispatcher) {
            if (attempt(dispatcher)) {
                return true;
            }
            batch = dispatcher.claim(id_, true);
            if (!batch) {
                dispatcher.sleep(id_);
            }
            return false;
        });
        if (done) {
            return waited;
        }
        if (batch) {
            write(*batch, load_->queued(*batch));
        } else {
            const uint64 start = now_ns();
            WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH, -1, PG_WAIT_EXTENSION);
            ResetLatch(MyLatch);
            busy_ns_ += now_ns() - start;
        }
    }
}

void Writer::wait_for_start() {
    if (load_->spec.start_together) {
        work_until([&](const Dispatcher& dispatcher) { return dispatcher.writers() >= load_->writers_expected; });
    }
}

void Writer::wait_until(bool (*is_ready)(void*), void* argument) {
    work_until([&](const Dispatcher& /*dispatcher*/) { return is_ready(argument); });
}

void Writer::wake_all() {
    load_->dispatch([](Dispatcher& dispatcher) { dispatcher.wake_everyone(); });
}

void Writer::submit(LaneId lane, const buffer::Pending& rows) {
    Batch batch = batch_for(lane, rows);
    Placement placement = Placement::Blocked;
    totals().waits += work_until([&](Dispatcher& dispatcher) {
        placement = dispatcher.place(id_, batch, [&] { return load_->allocate(batch); });
        return placement != Placement::Blocked;
    });
    if (placement == Placement::Write) {
        write(batch, rows.first);
    } else {
        rows.flatten_into(load_->queued(batch));
        load_->dispatch([&](Dispatcher& dispatcher) { dispatcher.enqueue(batch); });
    }
}

void Writer::write_now(LaneId lane, const buffer::Pending& rows) {
    work_until([&](Dispatcher& dispatcher) { return dispatcher.try_enter(id_, lane); });
    write(batch_for(lane, rows), rows.first);
}

void Writer::set_aside(const buffer::Pending& rows) {
    strays_.add(rows.first);
    totals().rows_set_aside += rows.rows;
}

// The writer is inside the batch's lane.
void Writer::write(Batch batch, buffer::Segment* rows) {
    is_writing_ = true;
    if (OpenLeaf* displaced = leaves_.displaced_by(batch.lane)) {
        sorted_indexes_.drain(displaced);
    }
    OpenLeaf* leaf = leaves_.get(batch.lane);
    const uint64 start = now_ns();
    if (leaf != nullptr) {
        const uint32 stored = batch_writer_.write(leaf, rows);
        totals().rows_in_conflict += std::exchange(batch.rows, stored) - stored;
    } else {
        strays_.add(rows);
        totals().rows_set_aside += std::exchange(batch.rows, 0);
    }
    const uint64 elapsed = now_ns() - start;
    load_->dispatch([&](Dispatcher& dispatcher) {
        if (batch.id != Batch::kUnqueued) {
            load_->free(batch);
        }
        dispatcher.finish(id_, batch, elapsed);
    });
    progress::add_rows(load_->spec.progress_slot, batch.rows);
    if (leaf != nullptr) {
        leaf->growth.between_batches();
        sorted_indexes_.work_off(leaf);
    }
    busy_ns_ += now_ns() - start;
    blame_line(0);
    is_writing_ = false;
}

void Writer::catch_up() {
    for (;;) {
        locks_.serve();
        const std::optional<Batch> batch =
            load_->dispatch([&](Dispatcher& dispatcher) { return dispatcher.claim(id_, false); });
        if (!batch) {
            return;
        }
        write(*batch, load_->queued(*batch));
    }
}

// The leader stays to the very end, because a worker may yet need a lock from it.
void Writer::write_the_rest() {
    work_until([&](const Dispatcher& dispatcher) {
        return id_ == policy::kLeader ? dispatcher.everything_written() : dispatcher.nothing_left_to_claim();
    });
}

void Writer::drain_indexes() {
    for (OpenLeaf* leaf : leaves_.all()) {
        sorted_indexes_.drain(leaf);
    }
}

void Writer::close() {
    strays_.end_adding();
    batch_writer_.close();
    leaves_.close_all();
    table_close(target_.ri_RelationDesc, NoLock);
    estate_->es_partition_directory = nullptr;  // it is the statement's
    FreeExecutorState(estate_);
}

}  // namespace braid::write
