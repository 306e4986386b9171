#pragma once

#include "braid/write/pipeline/leaf_locks.hpp"
#include "braid/write/pipeline/row_applier.hpp"
#include "braid/write/shared/batch_queues.hpp"
#include "braid/write/shared/changed_leaf_rows.hpp"
#include "braid/write/shared/key_doubts.hpp"

namespace braid::write {

// Moves batches through the queues for one process. It takes its producer's batches to the dispatcher, and gives its
// applier those that the dispatcher hands out.
class Writer {
public:
    Writer(WriterId id, const WritePlan& plan, BatchQueues* queues, LeafLocks* locks, RowApplier* applier,
           ChangedLeafRows* changed_leaf_rows, KeyDoubts* key_doubts, int progress_slot);

    void wait_for_start();

    // Returns false when others have already read the source to its end.
    bool start_producing();
    void stop_producing(uint64 rows, uint64 peak_private_bytes);

    // Returns once the rows are written or queued.
    void submit(LaneId lane, const buffer::Pending& rows);
    // For rows that are too large to queue.
    void write_now(LaneId lane, const buffer::Pending& rows);
    // For rows that have no lane.
    void set_aside(const buffer::Pending& rows);

    // Writes what is waiting in this writer's own lanes.
    void catch_up();
    // Writes other rows until `is_ready()`, which must be quick. Whoever makes it true calls wake_all().
    template <typename IsReady>
    void wait_until(IsReady is_ready) {
        wait_until([](void* test) { return (*static_cast<IsReady*>(test))(); }, &is_ready);
    }
    void wake_all();
    // Writes until the source has ended and the queues are empty, and has the applier finish.
    void finish_round();

    [[nodiscard]] WriterId id() const { return id_; }
    [[nodiscard]] LeafLocks& locks() const { return *locks_; }
    // Whether this is a leader that leaves the work to workers, and has some.
    [[nodiscard]] bool abstains() const;
    // Time spent writing or waiting.
    [[nodiscard]] uint64 busy_ns() const { return busy_ns_; }
    // After an error: whether it came from the applier, which may then be inside a lane or hold an index job.
    [[nodiscard]] bool is_writing() const { return is_writing_; }

private:
    void wait_until(bool (*is_ready)(void*), void* argument);
    template <typename Attempt>
    bool work_until(Attempt attempt);
    void write(policy::Batch batch, buffer::Segment* rows);
    WriterTotals& totals() { return queues_->totals_of(id_); }

    WriterId id_;
    const WritePlan& plan_;
    BatchQueues* queues_;
    LeafLocks* locks_;
    RowApplier* applier_;
    ChangedLeafRows* changed_leaf_rows_;
    KeyDoubts* key_doubts_;
    int progress_slot_;
    uint64 busy_ns_ = 0;
    bool is_writing_ = false;
};

}  // namespace braid::write
