#pragma once

#include "braid/policy/dispatcher.hpp"
#include "braid/write/code_safety.hpp"

namespace braid::write {

struct LeafFacts {
    Oid oid;
    policy::Access access;
    // Its B-trees may be written outside the lane, which a file that is new in this transaction forbids.
    bool may_index_late;
    // Routing alone does not prove that a row belongs here: the leaf was named directly, or is a default partition,
    // whose bounds a concurrent ATTACH can narrow.
    bool check_bounds;
    bool has_parent_below_target;
    bool has_brin_index;
};

// Finds what in a table and its partitions stands in the way of parallel writers. It reads only the catalogs and
// locks no partition, so what it says of a leaf must be confirmed once that leaf is locked.
class TargetSurvey {
public:
    explicit TargetSurvey(Blockers* blockers) : blockers_(blockers), judge_(blockers) {}

    // The leaves, in OID order.
    std::span<LeafFacts> survey(Oid target);
    // Whether a leaf, now locked, can still be written as `facts` says.
    static bool confirm(const LeafFacts& facts, bool is_target);

    CodeJudge& judge() { return judge_; }

private:
    void survey_tree(Oid table, bool is_default, int depth);
    void check_partition_key(HeapTuple row, Oid table);
    LeafFacts check_table(Oid table, bool is_target);
    bool check_storage(HeapTuple row);
    void check_triggers(Oid table, bool is_target);
    void check_constraints(Oid table);
    void check_generated_columns(Oid table);
    void check_index(HeapTuple row, TupleDesc descriptor, LeafFacts* facts);
    void check_file(HeapTuple class_row, LeafFacts* facts);

    Blockers* blockers_;
    CodeJudge judge_;
    List* leaves_ = NIL;
};

// Blockers that come from the state of the session, whatever the statement.
void check_session(Blockers* blockers);

}  // namespace braid::write
