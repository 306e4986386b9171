#pragma once

#include "braid/pg/custom_node.hpp"
#include "braid/pg/unsafe/returning_detour.hpp"
#include "braid/write/run/change_rounds.hpp"
#include "braid/write/run/partial_change.hpp"
#include "braid/write/statement/bulk_threshold.hpp"
#include "braid/write/statement/planned_write.hpp"
#include "braid/write/statement/stock_row_counts.hpp"

namespace braid::write {

// BraidModify, below the ModifyTable of an UPDATE, DELETE, MERGE or ON CONFLICT. A row that it returns is dealt with
// exactly as on stock. It passes rows on until they prove to be many, since an estimate alone must cost nothing. Only a
// plan that is sure to read much gets a partial source, from its first row.
struct ModifyNode {
    static constexpr const char* kName = "BraidModify";

    // Fresh leads to Rechecks, Counting or Stock, and Counting to Rounds or Stock. All end in Done.
    enum class Phase : uint8_t { Fresh, Rechecks, Counting, Rounds, Stock, Done };

    CustomScanState scan;
    PlannedWrite details;
    PlanState* source;
    ModifyTableState* parent;
    pg::ReturningDetour detour;

    Phase phase;
    BulkThreshold threshold;
    Admission* admission;
    PartialChange* partial;
    ChangeRounds* rounds;
    StockRowCounts stock_rows;
    WriteReport report;

    static CustomScan* make_plan(const ModifyTable* write);
    // Null unless the node is right below this ModifyTable.
    static ModifyNode* below(PlanState* modify_table);

    // Whoever starts the plan calls this.
    void attach(ModifyTableState* write);
    void begin(EState* estate, int flags);
    TupleTableSlot* next();
    void end();
    void explain(ExplainState* output);

    void choose_source();
    TupleTableSlot* start();
    TupleTableSlot* decide_with_next_row();
    TupleTableSlot* next_from_rounds();
    TupleTableSlot* pass_on(TupleTableSlot* row);
};

}  // namespace braid::write
