#pragma once

#include "braid/write/plan/routine.hpp"

namespace braid::write {

// The routines that one write can reach, with what each does itself and whom it calls. Bodies are read as parse trees,
// so views, operators, casts, domains and policies are followed. A function in C counts as its label says.
//
// Reading takes subtransactions. So in parallel mode the graph only answers from what it has read before, and any other
// body is unproved.
class CodeGraph {
public:
    // Reading one of `also_written` counts as reading the target.
    explicit CodeGraph(Oid target, const List* also_written = NIL)
        : target_(target), also_written_(also_written), memory_(CurrentMemoryContext) {}

    // A list of Routine::Call.
    List* calls_of(const CodeUses& uses);

    // Every SQL and PL/pgSQL function that has been read.
    [[nodiscard]] List* interpreted_functions() const;

private:
    void add_calls(List** calls, const CodeUses& uses, int line);
    void add_conversions(List** calls, Oid oid, int line);
    void add_casts_to(List** calls, Oid oid, bool explicit_too, int line);
    Routine* find(Oid catalog, Oid object, const FuncExpr* call) const;
    Routine* add(Oid catalog, Oid object, FuncExpr* call);
    Routine* function(FuncExpr* call);
    Routine* type(Oid oid);
    void read_aggregate(Routine* routine);
    void read_interpreted(Routine* routine, HeapTuple row);
    void read_body(Routine* routine, HeapTuple row);
    void read_query(Routine* routine, Query* query, int line);
    void read_table(Routine* routine, const RangeTblEntry* entry, int line);

    Oid target_;
    const List* also_written_;
    MemoryContext memory_;
    List* routines_ = NIL;
    List* target_tables_ = NIL;
    std::optional<List*> users_casts_;
};

}  // namespace braid::write
