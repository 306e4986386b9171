#pragma once

#include "braid/buffer/flat_row.hpp"
#include "braid/pg/unsafe/tuple_carrier.hpp"
#include "braid/write/plan/code_safety.hpp"
#include "braid/write/report/write_report.hpp"

namespace braid::write {

// Stores the rows of an INSERT in batches while it is too small for workers. That takes no shared memory and no survey:
// rows go through ModifyTable's own routing, and a leaf is judged when its first row comes.
class EarlyBatches {
public:
    // Null if some part of the statement needs each row to be stored before the next one is read.
    static EarlyBatches* for_statement(ModifyTableState* statement, const CodeUses& source);
    explicit EarlyBatches(ModifyTableState* statement);

    // False if the row needs ModifyTable. The caller then calls finish() before it passes the row on.
    bool add(TupleTableSlot* row);
    // Stores what is buffered, and counts all rows in the statement and in `report`.
    void finish(WriteReport* report);

    [[nodiscard]] size_t leaves_with_rows() const { return list_length(leaves_); }

private:
    // A flat row lies behind this.
    struct Row {
        Row* next;
    };
    struct Leaf {
        ResultRelInfo* info;
        Row* first;
        Row* last;
        size_t buffered;
        uint64 stored;
    };

    bool is_harmless(const CodeUses& code, CodePlace place);
    bool is_harmless(const char* stored_expression);
    bool has_only_harmless_code(const ResultRelInfo* info);
    Leaf* open(ResultRelInfo* info);
    TupleTableSlot* complete_and_check(ResultRelInfo* info, TupleTableSlot* row);
    void keep(Leaf* leaf, TupleTableSlot* row);
    void flush();
    void store(Leaf* leaf);
    void index_row_by_row(ResultRelInfo* info, std::span<HeapTupleData> rows);

    ModifyTableState* statement_;
    EState* estate_;
    CodeGraph code_;
    List* harmless_expressions_ = NIL;  // as text, since partitions inherit most of theirs
    List* leaves_ = NIL;
    MemoryContext row_memory_;
    MemoryContext scratch_;
    buffer::RowFormer former_{MaxAllocSize};
    size_t buffered_weight_ = 0;
    std::span<pg::TupleCarrier> carriers_;
    std::span<TupleTableSlot*> carrier_slots_;
};

}  // namespace braid::write
