#pragma once

#include "braid/write/plan/blockers.hpp"
#include "braid/write/plan/code_graph.hpp"

namespace braid::write {

// Where in the life of a row some code runs.
enum class CodePlace : uint8_t {
    Source,     // the query, defaults, and COPY's parser
    BeforeRow,  // BEFORE triggers and policies
    RowCheck,   // constraints, generated columns and partition keys
    Index,
    AfterRow,  // RETURNING, check options and the conditions of AFTER triggers, which always run in the leader
};

// What some code needs in order to give stock's result. With none of these, any writer may run it.
struct CodeNeeds {
    bool leader = false;
    bool leader_despite_labels = false;  // so the planner would not keep it there
    bool leader_alone = false;           // outside parallel mode
    bool reads_target = false;
    bool only_for_sequences = true;  // it needs the leader for nothing else, and is all built in
};

// A change reads and writes each row in one writer, so no part of that can be left to the leader.
constexpr const char* kNeedsLeaderInChange = "runs code that needs the leader, on rows that are being changed";
constexpr const char* kSimplifyIt =
    "Have the statement's query compute that value. braid.write_blockers() names the code.";

// Follows the calls of some code through a CodeGraph, and adds a blocker for each thing that rules a parallel write
// out.
//
// A VOLATILE function in SQL or PL/pgSQL takes a new snapshot for each statement, and on stock that shows the rows that
// the write has stored so far. So neither it nor anything that it calls may read the target.
class CodeJudge {
public:
    // The object that uses the code, to name in a reason. The default is the statement itself.
    struct User {
        Oid catalog;
        Oid object;
    };

    CodeJudge(CodeGraph* graph, Blockers* blockers) : graph_(graph), blockers_(blockers) {}

    CodeNeeds check(const CodeUses& uses, CodePlace place, User user = {});
    CodeNeeds check_expression(Node* expression, CodePlace place, User user);

    // Whether any code so far may read the target.
    [[nodiscard]] bool reads_target() const { return reads_target_; }

private:
    struct Path {
        CodePlace place;
        User caller;
        int line;
        bool is_first;
        bool takes_snapshots;
        bool is_vouched_for;
    };

    void follow(const Routine* routine, Path path, List** visited, CodeNeeds* needs);
    void weigh(const Routine* routine, const Finding& finding, const Path& path, CodeNeeds* needs);
    void report(const Routine* routine, const Path& path, const char* reason, const char* hint, bool only_narrows);

    CodeGraph* graph_;
    Blockers* blockers_;
    // The findings that have a blocker already, of each sort.
    List* reported_ = NIL;
    List* narrowed_ = NIL;
    bool reads_target_ = false;
};

}  // namespace braid::write
