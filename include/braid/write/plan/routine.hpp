#pragma once

#include "braid/write/plan/code_uses.hpp"

namespace braid::write {

// Something about a routine's own code that limits where it may run.
struct Finding {
    enum class Kind : uint8_t {
        NeedsLeader,       // which may be in parallel mode
        NeedsLeaderAlone,  // outside parallel mode
        UsesSequence,      // the same, and in the order of the rows
        ReadsTarget,       // harmless under the statement's own snapshot
        Unproved,          // it may write, or do anything else
    };

    Kind kind;
    const char* what;  // continues the routine's name as a sentence
    const char* hint;
};

// A function for given argument types, a domain, or a type that contains one.
struct Routine {
    struct Call {
        Routine* callee;
        int line;  // 0 if unknown
    };

    Oid catalog;
    Oid object;
    bool is_volatile;
    bool is_interpreted;  // in SQL or PL/pgSQL
    char label;           // PARALLEL SAFE, RESTRICTED or UNSAFE
    List* findings;
    List* calls;

    void add(Finding::Kind kind, const char* what, int line = 0, const char* hint = nullptr);
    // For what cannot be proved. The label of a function that is not VOLATILE is then taken on trust.
    void add_unproved(const char* what, int line, const char* hint);
    // For a function in C.
    void add_by_label(const FormData_pg_proc* function);

    // What else its meaning depends on.
    FuncExpr* call;
    Oid user;
    const char* search_path;
};

// PARALLEL UNSAFE only because they would take a transaction id, which a write has before any worker starts.
constexpr std::array<Oid, 2> kSafeOnceWriting{F_TXID_CURRENT, F_PG_CURRENT_XACT_ID};

}  // namespace braid::write
