#pragma once

#include "braid/buffer/flat_row.hpp"
#include "braid/write/pipeline/router.hpp"
#include "braid/write/pipeline/row_source.hpp"
#include "braid/write/pipeline/writer.hpp"

namespace braid::write {

// Routes source rows into a private buffer for each leaf, and hands full buffers to this process's writer.
class Producer {
public:
    Producer(RowSource* source, const Router& router, Writer* writer, const WritePlan& plan);

    // Begins a round. Returns false when others have already read the source to its end.
    bool start();
    // Hands on all that is buffered, and ends the round.
    void stop();
    void close();

    // Adds the source's rows, from `first` on. Calls `after_batch()` whenever one has been handed on.
    template <typename AfterBatch>
    void drain(TupleTableSlot* first, AfterBatch after_batch) {
        for (TupleTableSlot* row = first; !TupIsNull(row); row = source_->next()) {
            if (add(route(row), row, 0)) {
                after_batch();
            }
        }
    }
    LaneId route(TupleTableSlot* row);
    // `place` is where the writer notes the row's outcome. Returns whether a batch was handed on.
    bool add(LaneId lane, TupleTableSlot* row, uint32 place);

    // Between rounds: buffers a row and hands nothing on. Returns false if there is no room for it.
    bool try_hold(LaneId lane, TupleTableSlot* row, uint32 place);
    // Returns false when no full batch is held any more.
    bool send_held_batch();

    [[nodiscard]] Writer* writer() const { return writer_; }
    [[nodiscard]] LaneId lane_of(Oid leaf) const { return router_.lane_of(leaf); }

private:
    struct Held {
        LaneId lane;
        buffer::Pending rows;
    };

    bool try_buffer(LaneId lane, uint32 place);
    void add_unbuffered(LaneId lane, uint32 place);
    void send(LaneId lane);
    void send_all();

    Writer* writer_;
    RowSource* source_;
    const MemoryShares& memory_;
    Router router_;
    LaneId lanes_;
    buffer::RowFormer former_;
    MemoryContext row_memory_;
    std::span<char> block_;
    buffer::DestinationBuffers buffers_;
    List* held_ = NIL;
    int held_sent_ = 0;
    uint64 rows_ = 0;
    bool is_in_round_ = false;
};

}  // namespace braid::write
