// A writer is always in one of three states: running its source, inside one lane with one batch, or asleep on its
// latch. It holds the queues' lock only for a call to the dispatcher, never while it writes or sleeps.
//
// No writer sleeps while there is a batch that it may take, and the leader serves lock requests before each sleep. So
// a write finishes with any number of workers, none included.

#include "braid/write/pipeline/writer.hpp"

#include "braid/write/pipeline/error_lines.hpp"
#include "braid/write/report/progress.hpp"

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

Batch batch_for(LaneId lane, const buffer::Pending& rows) {
    return {lane, BatchQueues::bytes_for(rows.flat_size()), rows.weight, rows.rows};
}

}  // namespace

Writer::Writer(WriterId id, const WritePlan& plan, BatchQueues* queues, LeafLocks* locks, RowApplier* applier,
               ChangedLeafRows* changed_leaf_rows, KeyDoubts* key_doubts, int progress_slot)
    : id_(id),
      plan_(plan),
      queues_(queues),
      locks_(locks),
      applier_(applier),
      changed_leaf_rows_(changed_leaf_rows),
      key_doubts_(key_doubts),
      progress_slot_(progress_slot) {
    Assert(id < plan.writers && (id == policy::kLeader) == !IsParallelWorker());
}

// Every wait of a writer is this loop. It retries `attempt` under the lock, writes any batch that it may take in the
// meantime, and sleeps only when there is none. Returns whether the first attempt failed.
template <typename Attempt>
bool Writer::work_until(Attempt attempt) {
    Assert(IsInParallelMode() && !is_writing_);
    for (bool waited = false;; waited = true) {
        CHECK_FOR_INTERRUPTS();
        locks_->serve();
        key_doubts_->collect();
        std::optional<Batch> batch;
        const bool done = queues_->dispatch([&](Dispatcher& dispatcher) {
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
            write(*batch, queues_->rows_of(*batch));
        } else {
            const uint64 start = now_ns();
            WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH, -1, PG_WAIT_EXTENSION);
            ResetLatch(MyLatch);
            busy_ns_ += now_ns() - start;
        }
    }
}

void Writer::wait_for_start() {
    if (plan_.worker_start == WorkerStart::Together) {
        work_until([&](const Dispatcher& /*dispatcher*/) { return queues_->all_have_joined(); });
    }
}

bool Writer::start_producing() {
    return queues_->dispatch([](Dispatcher& dispatcher) { return dispatcher.start_producing(); });
}

void Writer::stop_producing(uint64 rows, uint64 peak_private_bytes) {
    totals().rows_produced = rows;
    totals().peak_private_bytes = peak_private_bytes;
    queues_->dispatch([](Dispatcher& dispatcher) { dispatcher.stop_producing(); });
}

bool Writer::abstains() const {
    return id_ == policy::kLeader && plan_.leader_role == policy::LeaderRole::Abstain &&
           queues_->dispatch([](const Dispatcher& dispatcher) { return dispatcher.writers() > 1; });
}

void Writer::wait_until(bool (*is_ready)(void*), void* argument) {
    work_until([&](const Dispatcher& /*dispatcher*/) { return is_ready(argument); });
}

void Writer::wake_all() {
    queues_->dispatch([](Dispatcher& dispatcher) { dispatcher.wake_everyone(); });
}

void Writer::submit(LaneId lane, const buffer::Pending& rows) {
    Batch batch = batch_for(lane, rows);
    Placement placement = Placement::Blocked;
    totals().waits += work_until([&](Dispatcher& dispatcher) {
        placement = dispatcher.place(id_, batch, [&] { return queues_->allocate(batch); });
        return placement != Placement::Blocked;
    });
    if (placement == Placement::Write) {
        write(batch, rows.first);
    } else {
        rows.flatten_into(queues_->rows_of(batch));
        queues_->dispatch([&](Dispatcher& dispatcher) { dispatcher.enqueue(batch); });
    }
}

void Writer::write_now(LaneId lane, const buffer::Pending& rows) {
    work_until([&](Dispatcher& dispatcher) { return dispatcher.try_enter(id_, lane); });
    write(batch_for(lane, rows), rows.first);
}

void Writer::set_aside(const buffer::Pending& rows) {
    changed_leaf_rows_->add(rows.first);
    totals().rows_set_aside += rows.rows;
}

// The dispatcher has let this writer into the batch's lane.
void Writer::write(Batch batch, buffer::Segment* rows) {
    Assert(!is_writing_ && batch.rows > 0);
    is_writing_ = true;
    const bool is_fit = applier_->open(batch.lane);
    const uint64 start = now_ns();
    if (is_fit) {
        const uint32 applied = applier_->apply(batch.lane, rows);
        Assert(applied <= batch.rows);
        totals().rows_skipped += std::exchange(batch.rows, applied) - applied;
    } else {
        // The files are named by writer, and each round has new ones. So Rounds sends no row for such a leaf.
        Assert(!plan_.work.needs_rounds());
        changed_leaf_rows_->add(rows);
        totals().rows_set_aside += std::exchange(batch.rows, 0);
    }
    const uint64 elapsed = now_ns() - start;
    queues_->dispatch([&](Dispatcher& dispatcher) {
        if (batch.id != Batch::kUnqueued) {
            queues_->free(batch);
        }
        dispatcher.finish(id_, batch, elapsed);
    });
    progress::add_rows(progress_slot_, batch.rows);
    if (is_fit) {
        applier_->after_leaving(batch.lane);
    }
    busy_ns_ += now_ns() - start;
    blame_line(0);
    is_writing_ = false;
}

void Writer::catch_up() {
    for (;;) {
        locks_->serve();
        key_doubts_->collect();
        const std::optional<Batch> batch =
            queues_->dispatch([&](Dispatcher& dispatcher) { return dispatcher.claim(id_, false); });
        if (!batch) {
            return;
        }
        write(*batch, queues_->rows_of(*batch));
    }
}

// The leader stays to the very end, because a worker may yet need a lock from it.
void Writer::finish_round() {
    work_until([&](const Dispatcher& dispatcher) {
        return id_ == policy::kLeader ? dispatcher.everything_written() : dispatcher.nothing_left_to_claim();
    });
    applier_->finish_round();
    totals().latest_command = GetCurrentCommandId(false);
}

}  // namespace braid::write
