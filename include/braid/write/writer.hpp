#pragma once

#include "braid/write/batch_writer.hpp"
#include "braid/write/strays.hpp"

namespace braid::write {

// One process's part in a load, apart from producing rows: it takes batches to the dispatcher, and writes what the
// dispatcher gives it.
class Writer {
public:
    // The leader passes kLeader. `statement` is only read.
    Writer(SharedLoad* load, WriterId id, EState* statement);

    // Joins as a worker.
    static Writer* join(SharedLoad* load, EState* statement);

    void wait_for_start();

    // Returns once the rows are written or queued.
    void submit(LaneId lane, const buffer::Pending& rows);
    // For rows that cannot be queued.
    void write_now(LaneId lane, const buffer::Pending& rows);
    void set_aside(const buffer::Pending& rows);

    // Writes what is waiting in this writer's own lanes.
    void catch_up();
    // Writes other rows until `is_ready()`, which must be quick. Whoever makes it true calls wake_all().
    template <typename IsReady>
    void wait_until(IsReady is_ready) {
        wait_until([](void* test) { return (*static_cast<IsReady*>(test))(); }, &is_ready);
    }
    void wake_all();

    // Writes until the source has ended and the queues are empty.
    void write_the_rest();
    void drain_indexes();
    void close();

    [[nodiscard]] SharedLoad* load() const { return load_; }
    [[nodiscard]] EState* estate() const { return estate_; }
    ResultRelInfo* target() { return &target_; }
    LeafLocks& locks() { return locks_; }
    Strays& strays() { return strays_; }
    WriterTotals& totals() { return load_->totals[id_]; }
    // Time spent writing or waiting.
    [[nodiscard]] uint64 busy_ns() const { return busy_ns_; }

    // After an error: whether it came from writing, so that this writer is inside a lane or holds an index job.
    [[nodiscard]] bool is_writing() const { return is_writing_; }

private:
    void wait_until(bool (*is_ready)(void*), void* argument);
    template <typename Attempt>
    bool work_until(Attempt attempt);
    void write(policy::Batch batch, buffer::Segment* rows);

    SharedLoad* load_;
    WriterId id_;
    EState* estate_;
    ResultRelInfo target_;
    LeafLocks locks_;
    OpenLeaves leaves_;
    SortedIndexes sorted_indexes_;
    BatchWriter batch_writer_;
    Strays strays_;
    uint64 busy_ns_ = 0;
    bool is_writing_ = false;
};

// An executor state with the statement's tables, privileges and snapshot, and none of its plan.
EState* make_bare_estate(const EState* statement);

}  // namespace braid::write
