#pragma once

#include "braid/write/plan/code_safety.hpp"
#include "braid/write/plan/write_plan.hpp"

namespace braid::write {

// Finds what in a table and its partitions stands in the way of parallel writers. It reads only the catalogs and
// locks no partition, so what it says of a leaf must be confirmed once that leaf is locked.
class TargetSurvey {
public:
    TargetSurvey(CodeGraph* code, Blockers* blockers, RowEvents events)
        : blockers_(blockers), judge_(code, blockers), events_(events) {}

    // The leaves, in OID order.
    std::span<LeafFacts> survey(Oid target);
    // For a leaf that is now locked: nothing if it can no longer be written as `facts` says, and otherwise its
    // leaders_indexes().
    static std::optional<List*> confirm(const LeafFacts& facts, const WritePlan& plan, bool is_target, CodeGraph* code);

    // The indexes whose entries only the leader may add, for their access method or their functions.
    [[nodiscard]] List* leaders_indexes() const { return leaders_indexes_; }
    [[nodiscard]] const LeaderWork& work() const { return work_; }
    CodeJudge& judge() { return judge_; }

private:
    void survey_tree(Oid table, bool is_default, int depth);
    void check_partition_key(HeapTuple row, Oid table);
    LeafFacts check_table(Oid table, bool is_target);
    bool check_storage(HeapTuple row);
    void check_foreign_leaf(LeafFacts* facts);
    void check_triggers(bool is_target, LeafFacts* facts);
    void check_trigger(HeapTuple row, TupleDesc descriptor, bool is_target, LeafFacts* facts);
    void check_row_code(std::optional<Datum> expression, CodeJudge::User user);
    bool needs_leader(std::span<const Oid> operator_classes, CodePlace place, CodeJudge::User user);
    void check_constraints(Oid table);
    void check_generated_columns(Oid table);
    void check_index(HeapTuple row, TupleDesc descriptor, LeafFacts* facts);
    void check_pending_lists(LeafFacts* facts);
    // The index that stands for this one in a blocker, unless it has been named already.
    std::optional<Oid> index_to_name(Oid index);
    void check_file(HeapTuple class_row, LeafFacts* facts);

    Blockers* blockers_;
    CodeJudge judge_;
    RowEvents events_;
    Oid target_ = InvalidOid;
    List* leaves_ = NIL;
    List* leaders_indexes_ = NIL;
    // Of the leaf that is being checked.
    List* gin_indexes_ = NIL;
    bool has_unfinished_gin_ = false;
    LeaderWork work_{};
};

}  // namespace braid::write
