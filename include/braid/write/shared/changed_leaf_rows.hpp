#pragma once

#include "braid/buffer/destination_buffers.hpp"
#include "braid/pg/server.hpp"
#include "braid/policy/dispatcher.hpp"

namespace braid::write {

// Rows that no writer may store, because their leaf was attached or altered after the survey. In an attempt,
// rows that another transaction has changed. They wait in temporary
// files until the workers have gone, and the leader then inserts them on the stock path.
class ChangedLeafRows {
public:
    // The part in shared memory. A SharedTuplestore lies behind it.
    struct Shared {
        SharedFileSet files{};
        int64 writers;

        static size_t size_for(int writers) { return sizeof(Shared) + sts_estimate(writers); }
        Shared(int most_writers, dsm_segment* segment) : writers(most_writers) { SharedFileSetInit(&files, segment); }
        // For a worker.
        void attach(dsm_segment* segment) { SharedFileSetAttach(&files, segment); }
        SharedTuplestore* store() { return reinterpret_cast<SharedTuplestore*>(this + 1); }
    };

    // The leader's comes first.
    ChangedLeafRows(Shared* shared, policy::WriterId writer, TupleDesc target);

    void add(buffer::Segment* batch);
    void add(HeapTupleData row);
    void end_adding();

    // For the leader, once every writer has called end_adding().
    void begin_reading();
    // Null at the end.
    MinimalTuple next();

private:
    SharedTuplestoreAccessor* store_;
    TupleDesc target_;
};

}  // namespace braid::write
