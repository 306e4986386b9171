#pragma once

#include "braid/write/plan/blockers.hpp"

namespace braid::write {

// The objects whose code an expression can run. A plan stores these OIDs rather than a verdict, which could go stale.
struct CodeUses {
    List* functions = NIL;
    List* types = NIL;  // of values that it builds, which runs the constraints of any domain within
    List* sequences = NIL;

    // `except` is a subtree to leave out.
    void collect(Node* expression, const Node* except = nullptr);
    void add_type(Oid type);
};

enum class RunsIn : uint8_t {
    BetweenRounds,  // in the leader outside parallel mode, but not in step with the writing of each row
    Leader,
    AnyWriter,
};

// Judges whether code may run while a load keeps the transaction in parallel mode. Each object is judged once.
class CodeJudge {
public:
    explicit CodeJudge(Blockers* blockers) : blockers_(blockers) {}

    // The object that uses the code, to name in a reason. The default is the statement itself.
    struct User {
        Oid catalog;
        Oid object;
    };

    void check(const CodeUses& uses, RunsIn place, User user = {});
    void check_expression(Node* expression, RunsIn place, User user);
    void check_operator_class(Oid operator_class, User user);
    void check_type(Oid type);
    void check_before_trigger(Oid function, User trigger);

    // Whether code that runs in the leader uses a sequence, which it can do only between rounds.
    [[nodiscard]] bool found_sequence() const { return found_sequence_; }
    // Whether some code reads session state that workers lack, although its label lets the planner put it there.
    [[nodiscard]] bool found_session_state() const { return found_session_state_; }
    [[nodiscard]] bool may_read_tables() const { return may_read_tables_; }

private:
    void check_function(Oid function, RunsIn place, User user);
    void check_function_body(HeapTuple row, RunsIn place, User user);
    void check_aggregate(Oid aggregate, RunsIn place);
    void keep_in_leader(Oid function, RunsIn place, User user);
    void block(Oid function, User user, const char* problem, const char* hint);

    Blockers* blockers_;
    bool found_sequence_ = false;
    bool found_session_state_ = false;
    bool may_read_tables_ = false;
    std::array<List*, 3> functions_judged_{};  // by RunsIn
    List* others_judged_ = NIL;
};

}  // namespace braid::write
