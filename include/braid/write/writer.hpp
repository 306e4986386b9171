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
    // Writes until the source has ended and the queues are empty, then closes the tables.
    void finish();

    [[nodiscard]] SharedLoad* load() const { return load_; }
    [[nodiscard]] EState* estate() const { return estate_; }
    ResultRelInfo* target() { return &target_; }
    LeafLocks& locks() { return locks_; }
    Strays& strays() { return strays_; }
    WriterTotals& totals() { return load_->totals[id_]; }
    // Time spent writing or waiting.
    [[nodiscard]] uint64 busy_ns() const { return busy_ns_; }

private:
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
};

// An executor state with the statement's tables, privileges and snapshot, and none of its plan.
EState* make_bare_estate(const EState* statement);

}  // namespace braid::write
