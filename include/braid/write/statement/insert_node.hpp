#pragma once

#include "braid/pg/custom_node.hpp"
#include "braid/pg/unsafe/returning_detour.hpp"
#include "braid/write/apply/early_batches.hpp"
#include "braid/write/run/rounds.hpp"
#include "braid/write/statement/bulk_threshold.hpp"
#include "braid/write/statement/planned_write.hpp"
#include "braid/write/statement/stock_row_counts.hpp"

namespace braid::write {

// BraidInsert, for an INSERT without ON CONFLICT. A row that it returns is inserted by ModifyTable exactly as on stock.
// It returns the first few, stores the next in batches by itself, and gives the rest to a Leader once the load has
// proved worth it. If something blocks the load, it returns all further rows.
struct InsertNode {
    static constexpr const char* kName = "BraidInsert";
    using Methods = pg::CustomNode<InsertNode>;

    // Undecided leads to Stock, or to ChangedLeaves either directly or through Rounds. All end in Done.
    enum class Phase : uint8_t { Undecided, Stock, Rounds, ChangedLeaves, Done };

    CustomScanState scan;
    PlannedWrite details;
    // Whoever starts the plan calls attach(), and may set the next three.
    ModifyTableState* parent;
    Admission* admission;
    Leader* leader;  // from the reservation of shared memory to its release
    RowSource* source;

    Rounds* rounds;
    Phase phase;
    BulkThreshold threshold;
    Patience patience;
    EarlyBatches* batches;
    pg::ReturningDetour detour;
    StockRowCounts stock_rows;
    TupleTableSlot* changed_leaf_slot;
    WriteReport report;

    // Null unless the node is right below this ModifyTable.
    static InsertNode* below(PlanState* modify_table);

    void attach(ModifyTableState* write);
    void begin(EState* estate, int flags);
    TupleTableSlot* next();
    void end();
    void explain(ExplainState* output);

    [[nodiscard]] PlanState* child() const { return outerPlanState(this); }
    [[nodiscard]] EState* estate() const { return scan.ss.ps.state; }

    TupleTableSlot* decide_with_next_rows();
    // Returns what to give ModifyTable, or nothing if the row has gone into a batch.
    std::optional<TupleTableSlot*> place(TupleTableSlot* row);
    bool is_time_for_workers();
    void finish_batches();
    [[nodiscard]] Admission* admit() const;
    TupleTableSlot* pass_on(TupleTableSlot* row);
    TupleTableSlot* run_load(TupleTableSlot* first_row);
    TupleTableSlot* next_from_rounds();
    TupleTableSlot* finish_load();
    TupleTableSlot* next_changed_leaf_row();
};

}  // namespace braid::write
