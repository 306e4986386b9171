#pragma once

#include "braid/buffer/flat_row.hpp"
#include "braid/write/router.hpp"
#include "braid/write/writer.hpp"

namespace braid::write {

// Routes source rows into a private buffer for each leaf, and hands full buffers to this process's writer.
class Producer {
public:
    // Null when others have already read the source to its end.
    static Producer* start(Writer* writer);

    explicit Producer(Writer* writer);

    // Adds the source's rows, from `first` on. Calls `after_batch()` whenever one has been handed on.
    template <typename AfterBatch>
    void drain(PlanState* source, TupleTableSlot* first, AfterBatch after_batch) {
        for (TupleTableSlot* row = first; !TupIsNull(row); row = ExecProcNode(source)) {
            if (add(row)) {
                after_batch();
            }
        }
    }

    // Returns whether a batch was handed on.
    bool add(TupleTableSlot* row);
    void finish();

private:
    void add_unbuffered(LaneId lane);
    void send(LaneId lane);
    void send_all();

    Writer* writer_;
    const LoadSpec& spec_;
    Router router_;
    buffer::RowFormer former_;
    MemoryContext row_memory_;
    std::span<char> block_;
    buffer::DestinationBuffers buffers_;
    uint64 rows_ = 0;
};

}  // namespace braid::write
