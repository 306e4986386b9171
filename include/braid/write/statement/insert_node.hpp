#pragma once

#include "braid/pg/custom_node.hpp"
#include "braid/write/run/rounds.hpp"
#include "braid/write/statement/planned_insert.hpp"
#include "braid/write/statement/stock_row_counts.hpp"

namespace braid::write {

// BraidInsert. A row that it returns is inserted by ModifyTable exactly as on stock; the rows that it keeps go to a
// Leader. It passes rows on until the load proves large, and for good if something blocks the load.
struct InsertNode {
    static constexpr const char* kName = "BraidInsert";
    using Methods = pg::CustomNode<InsertNode>;

    // Undecided leads to Stock, or to ChangedLeaves either directly or through Rounds. All end in Done.
    enum class Phase : uint8_t { Undecided, Stock, Rounds, ChangedLeaves, Done };

    CustomScanState scan;
    PlannedInsert details;
    // Whoever starts the plan sets these. Only `parent` is needed.
    ModifyTableState* parent;
    DestReceiver* receiver;  // of RETURNING
    Admission* admission;
    Leader* leader;  // from the reservation of shared memory to its release
    RowSource* source;

    Rounds* rounds;
    Phase phase;
    uint64 rows_passed;
    uint64 rows_to_pass;
    uint64 bytes_passed;  // estimated from some of the rows
    StockRowCounts stock_rows;
    TupleTableSlot* changed_leaf_slot;
    WriteReport report;

    // Null unless the node is right below this ModifyTable.
    static InsertNode* below(PlanState* modify_table);

    void begin(EState* estate, int flags);
    TupleTableSlot* next();
    void end();
    void explain(ExplainState* output);

    [[nodiscard]] PlanState* child() const { return outerPlanState(this); }
    [[nodiscard]] EState* estate() const { return scan.ss.ps.state; }

    TupleTableSlot* decide_with_next_row();
    bool has_proved_heavy(TupleTableSlot* row);
    TupleTableSlot* pass_on(TupleTableSlot* row);
    TupleTableSlot* run_load(TupleTableSlot* first_row);
    TupleTableSlot* next_from_rounds();
    TupleTableSlot* finish_load();
    TupleTableSlot* next_changed_leaf_row();
};

}  // namespace braid::write
