#pragma once

#include "braid/pg/server.hpp"

namespace braid::pg {

// One thing that a function's body does. Lines count from the start of the body, and are 0 where unknown.
struct BodyPart {
    enum class Kind : uint8_t {
        Query,           // `query`, a SELECT, analysed and rewritten as it would be to run it
        ExceptionBlock,  // which starts a subtransaction
        CallStack,       // reads who has called it
        Command,         // `text` names one that is not a plain SELECT
        DynamicSql,
        Cursor,
        MixedRecord,  // `text` names a record variable whose fields are not always the same
        LockedTable,  // another session holds a lock on a table that the statement reads
        Unreadable,   // `text` is the error
    };

    Kind kind;
    int line;
    Query* query;
    const char* text;
};

// The body of an SQL or PL/pgSQL function, as trees.
struct FunctionBody {
    List* parts = NIL;
    List* assigned_types = NIL;  // those that it converts values to, outside any query

    void add(BodyPart::Kind kind, int line, const char* text = nullptr);

    // Adds the statements in `text`, and raises none of their errors. Returns the last if that is a plain SELECT.
    Query* add_statement(const char* text, RawParseMode mode, int line, ParserSetupHook set_up, void* argument);

private:
    Query* add_analysed(Query* query, int line);
    Query* add_raw(RawStmt* statement, const char* text, int line, ParserSetupHook set_up, void* argument);

    friend FunctionBody read_sql_body(HeapTuple function, FuncExpr* call);
};

// Of `call` only the function, the collation and the types count. Names are resolved for the current user and search
// path. Not for use in parallel mode.
FunctionBody read_sql_body(HeapTuple function, FuncExpr* call);

}  // namespace braid::pg
