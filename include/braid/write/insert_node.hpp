#pragma once

#include "braid/pg/custom_node.hpp"
#include "braid/write/insert_plan.hpp"
#include "braid/write/rounds.hpp"

namespace braid::write {

// Whether an INSERT can be a parallel load, and if so the load.
struct Admission {
    Blockers blockers;
    Load* load = nullptr;

    // With `reserve` unset it only looks for blockers, as EXPLAIN does. Null when the plan has a parallel source, and
    // the target needs the stock one.
    static Admission* decide(PlannedStmt* statement, const InsertPlan& plan, bool reserve);
};

// Counts by leaf the rows that ModifyTable inserts itself.
class PassedRows {
public:
    void before_passing(ModifyTableState* parent, TupleTableSlot* row);
    // Call this before the source moves on.
    void after_passing(ModifyTableState* parent);
    void count(Oid leaf);
    void add_to(Report* report) const;

private:
    TupleTableSlot* row_ = nullptr;
    uint64 processed_before_ = 0;
    std::span<PartitionReport> runs_;
    size_t run_count_ = 0;
};

// BraidInsert. A row that it returns is inserted by ModifyTable exactly as on stock; the rows that it keeps go to a
// parallel load. It passes rows on until the load proves large, and for good if something blocks the load.
struct InsertNode {
    static constexpr const char* kName = "BraidInsert";
    using Methods = pg::CustomNode<InsertNode>;

    enum class Phase : uint8_t { Undecided, Stock, Rounds, Strays, Done };

    CustomScanState scan;
    InsertPlan plan;
    ModifyTableState* parent;
    DestReceiver* receiver;  // of RETURNING
    Admission* admission;    // null until decided
    Rounds* rounds;
    Phase phase;
    uint64 rows_passed;
    uint64 rows_to_pass;
    uint64 bytes_passed;  // estimated from some of the rows
    PassedRows passed;
    TupleTableSlot* stray_slot;
    Report report;

    void begin(EState* estate, int flags);
    TupleTableSlot* next();
    void end();
    void explain(ExplainState* output);

    [[nodiscard]] PlanState* source() const { return outerPlanState(this); }
    [[nodiscard]] EState* estate() const { return scan.ss.ps.state; }

    TupleTableSlot* decide_with_next_row();
    bool has_proved_heavy(TupleTableSlot* row);
    TupleTableSlot* pass_on(TupleTableSlot* row);
    TupleTableSlot* run_load(TupleTableSlot* first_row);
    TupleTableSlot* next_from_rounds();
    TupleTableSlot* finish_load();
    TupleTableSlot* next_stray();
};

void install_insert_executor();

}  // namespace braid::write
