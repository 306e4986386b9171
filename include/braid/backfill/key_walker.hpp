#pragma once

#include "braid/backfill/source.hpp"

namespace braid::backfill {

// Takes a query's rows in the order of their key, and ends the query at a limit or at the end of the range.
// After the source's columns, a row may have one that says whether it is in the range, and one with the filter's
// result.
class KeyWalker {
public:
    struct Shape {
        bool has_range_flag;
        bool has_filter;
        bool keeps_rows;
    };

    KeyWalker(std::span<const Source::KeyColumn> key, Shape shape, WalkLimit limit);

    DestReceiver* receiver() { return &receiver_; }
    [[nodiscard]] const Walk& result() const { return walk_; }

private:
    static KeyWalker* of(DestReceiver* receiver) { return reinterpret_cast<KeyWalker*>(receiver); }

    void start(TupleDesc columns);
    bool receive(TupleTableSlot* row);
    void keep(TupleTableSlot* row);
    void note_limit(TupleTableSlot* row);
    bool has_limit_key(TupleTableSlot* row);

    DestReceiver receiver_;
    std::span<const Source::KeyColumn> key_;
    Shape shape_;
    WalkLimit limit_;
    MemoryContext memory_;
    TupleDesc columns_ = nullptr;  // without the flags
    std::span<int> key_positions_;
    std::span<FmgrInfo> comparisons_;
    std::span<Datum> limit_values_;
    int64 bytes_ = 0;
    Walk walk_;
};

// With no rows yet.
EphemeralNamedRelation make_batch(TupleDesc columns);
inline Tuplestorestate* rows_of(EphemeralNamedRelation batch) { return static_cast<Tuplestorestate*>(batch->reldata); }

template <typename Use>
void for_each_row(EphemeralNamedRelation batch, Use use) {
    TupleTableSlot* row = MakeSingleTupleTableSlot(batch->md.tupdesc, &TTSOpsMinimalTuple);
    tuplestore_rescan(rows_of(batch));
    while (tuplestore_gettupleslot(rows_of(batch), true, false, row)) {
        use(row);
    }
    ExecDropSingleTupleTableSlot(row);
}

}  // namespace braid::backfill
