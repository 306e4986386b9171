#pragma once

#include "braid/policy/dispatcher.hpp"
#include "braid/write/code_safety.hpp"

namespace braid::write {

// What a load leaves to its leader.
struct LeaderWork {
    bool before_rows;     // sequences, BEFORE triggers, row-level security
    bool after_rows;      // AFTER triggers, key checks, transition tables, view options, RETURNING
    bool after_triggers;  // the user's own, which could delete a row before its keys are checked
    bool keeps_order;     // ON CONFLICT and foreign leaves, which need only a single producer

    [[nodiscard]] bool needs_rounds() const { return before_rows || after_rows || keeps_order; }
    [[nodiscard]] bool covers(const LeaderWork& other) const {
        return before_rows >= other.before_rows && after_rows >= other.after_rows &&
               after_triggers >= other.after_triggers && keeps_order >= other.keeps_order;
    }
};

struct LeafFacts {
    Oid oid;
    policy::Access access;
    // Its B-trees may be written outside the lane, which a file that is new in this transaction forbids.
    bool may_index_late;
    // Routing alone does not prove that a row belongs here: the leaf was named directly, or is a default partition,
    // whose bounds a concurrent ATTACH can narrow.
    bool check_bounds;
    bool has_parent_below_target;
    bool has_indexes;
    bool has_brin_index;
    bool has_triggers;
    bool has_before_trigger;  // which may change the row's key
    bool is_logged;
    bool is_foreign;
    bool is_plain_postgres_fdw;  // with no trigger; sending it rows is known to work in parallel mode
};

// Finds what in a table and its partitions stands in the way of parallel writers. It reads only the catalogs and
// locks no partition, so what it says of a leaf must be confirmed once that leaf is locked.
class TargetSurvey {
public:
    explicit TargetSurvey(Blockers* blockers) : blockers_(blockers), judge_(blockers) {}

    // The leaves, in OID order.
    std::span<LeafFacts> survey(Oid target);
    // Whether a leaf, now locked, can still be written as `facts` says.
    static bool confirm(const LeafFacts& facts, const LeaderWork& work, bool is_target);

    [[nodiscard]] const LeaderWork& work() const { return work_; }
    CodeJudge& judge() { return judge_; }

private:
    void survey_tree(Oid table, bool is_default, int depth);
    void check_partition_key(HeapTuple row, Oid table);
    LeafFacts check_table(Oid table, bool is_target);
    bool check_storage(HeapTuple row);
    void check_foreign_leaf(LeafFacts* facts);
    void check_triggers(bool is_target, LeafFacts* facts);
    void check_constraints(Oid table);
    void check_generated_columns(Oid table);
    void check_index(HeapTuple row, TupleDesc descriptor, LeafFacts* facts);
    void check_file(HeapTuple class_row, LeafFacts* facts);

    Blockers* blockers_;
    CodeJudge judge_;
    List* leaves_ = NIL;
    LeaderWork work_{};
};

// Blockers that come from the state of the session, whatever the statement.
void check_session(Blockers* blockers);

}  // namespace braid::write
