#include "braid/pg/function_body.hpp"

#include "braid/pg/catalog.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/subtransaction.hpp"

namespace braid::pg {

void FunctionBody::add(BodyPart::Kind kind, int line, const char* text) {
    parts = lappend(parts, pg::make<BodyPart>(kind, line, nullptr, text));
}

Query* FunctionBody::add_analysed(Query* query, int line) {
    if (query->commandType != CMD_SELECT || query->hasModifyingCTE) {
        add(BodyPart::Kind::Command, line,
            query->hasModifyingCTE ? "a WITH clause that changes data" : CreateCommandName(as_node(query)));
        return nullptr;
    }
    // A SELECT stays one query. Rewriting brings in views and row-level security.
    auto* rewritten = linitial_node(Query, QueryRewrite(query));
    parts = lappend(parts, pg::make<BodyPart>(BodyPart::Kind::Query, line, rewritten, nullptr));
    return rewritten;
}

// This follows parse_analyze_withcb(), less the hook, so that no other extension counts the statement. One that writes
// is not analysed, because that would lock its table.
Query* FunctionBody::add_raw(RawStmt* statement, const char* text, int line, ParserSetupHook set_up, void* argument) {
    if (!IsA(statement->stmt, SelectStmt) && !IsA(statement->stmt, PLAssignStmt)) {
        add(BodyPart::Kind::Command, line, CreateCommandName(statement->stmt));
        return nullptr;
    }
    ParseState* names = make_parsestate(nullptr);
    names->p_sourcetext = text;
    set_up(names, argument);
    return add_analysed(transformTopLevelStmt(names, statement), line);
}

Query* FunctionBody::add_statement(const char* text, RawParseMode mode, int line, ParserSetupHook set_up,
                                   void* argument) {
    Query* query = nullptr;
    if (const ErrorData* error = try_in_subtransaction([&] {
            for (RawStmt* statement : each<RawStmt*>(raw_parser(text, mode))) {
                query = add_raw(statement, text, line, set_up, argument);
            }
        })) {
        // A trigger that serves several tables names fields that some of them lack. Such a statement can only fail.
        if (error->sqlerrcode != ERRCODE_UNDEFINED_COLUMN) {
            add(error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE ? BodyPart::Kind::LockedTable
                                                                : BodyPart::Kind::Unreadable,
                line, error->message);
        }
        return nullptr;
    }
    return query;
}

// This follows init_sql_fcache().
FunctionBody read_sql_body(HeapTuple function, FuncExpr* call) {
    FunctionBody body;
    body.assigned_types = lappend_oid(NIL, call->funcresulttype);
    SQLFunctionParseInfoPtr arguments = nullptr;
    Node* stored = stored_expression(column_of(function, PROCOID, Anum_pg_proc_prosqlbody));
    if (const ErrorData* error = try_in_subtransaction([&] {
            if (stored == nullptr) {
                arguments = prepare_sql_fn_parse_info(function, as_node(call), call->inputcollid);
                return;
            }
            for (Query* query :
                 each<Query*>(IsA(stored, List) ? linitial_node(List, castNode(List, stored)) : list_of({stored}))) {
                AcquireRewriteLocks(query, query->commandType == CMD_SELECT, false);
                body.add_analysed(query, 0);
            }
        })) {
        body.add(BodyPart::Kind::Unreadable, 0, error->message);
    } else if (stored == nullptr) {
        const ParserSetupHook set_up = [](ParseState* names, void* info) {
            sql_fn_parser_setup(names, static_cast<SQLFunctionParseInfoPtr>(info));
        };
        body.add_statement(TextDatumGetCString(column_of(function, PROCOID, Anum_pg_proc_prosrc).value_or(0)),
                           RAW_PARSE_DEFAULT, 0, set_up, arguments);
    }
    return body;
}

}  // namespace braid::pg
