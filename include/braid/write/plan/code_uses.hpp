#pragma once

#include "braid/pg/server.hpp"

namespace braid::write {

inline bool is_built_in(Oid object) { return object < FirstNormalObjectId; }

// The sequence that a call of nextval() names, if it is a constant.
Oid sequence_of(const Node* node);

// The objects whose code an expression can run. A plan stores these rather than a verdict, which could go stale.
struct CodeUses {
    List* built_in = NIL;  // OIDs of functions
    // Of other functions: a FuncExpr each. It has arguments only if the function is polymorphic, and those are NULLs.
    List* calls = NIL;
    List* types = NIL;  // of values that it builds, which runs the constraints of any domain within
    List* sequences = NIL;

    // `except` is a subtree to leave out.
    void collect(Node* expression, const Node* except = nullptr);
    // `call` is the expression that calls it, if there is one.
    void add_function(Oid function, Node* call = nullptr);
    void add_type(Oid type);
    void add_trigger(Oid function, Oid table);
    // What planning a query on the table evaluates: the constant parts of its indexes, constraints and the like.
    void add_folded_for(Oid table);

    [[nodiscard]] List* to_list() const;
    static CodeUses from_list(const List* lists);
};

}  // namespace braid::write
