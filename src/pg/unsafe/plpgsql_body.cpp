// Reads a function's compiled statements, which plpgsql.h describes for plug-ins, and analyses each expression as
// exec_prepare_plan() would. The parser hooks take the types of variables from a running function's state, so this
// builds one. They also write to the function and the expression, so they get copies, and nothing cached changes.

#include "braid/pg/unsafe/plpgsql_body.hpp"

#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/subtransaction.hpp"

extern "C" {
#include "plpgsql.h"
}

namespace braid::pg {
namespace {

using Kind = BodyPart::Kind;

template <typename Function>
Function* from_plpgsql(const char* name) {
    return reinterpret_cast<Function*>(load_external_function("$libdir/plpgsql", name, true, nullptr));
}

// The interpreter keeps a trigger function for each trigger, with the types that its names had then. So each search
// path stands for a trigger of its own, under an OID that no real one has.
Oid trigger_of_search_path() {
    std::array<Oid, 32> schemas{};
    fetch_search_path_array(schemas.data(), schemas.size());
    return hash_bytes(reinterpret_cast<const unsigned char*>(schemas.data()), sizeof(schemas)) % FirstNormalObjectId;
}

PLpgSQL_function* compile(FuncExpr* call, bool is_trigger) {
    FmgrInfo function{};
    function.fn_oid = call->funcid;
    function.fn_mcxt = CurrentMemoryContext;
    function.fn_expr = as_node(call);
    Trigger trigger{};
    trigger.tgoid = trigger_of_search_path();
    TriggerData event{};
    event.type = T_TriggerData;
    event.tg_trigger = &trigger;
    LOCAL_FCINFO(frame, 0);
    InitFunctionCallInfoData(*frame, &function, 0, call->inputcollid, is_trigger ? as_node(&event) : nullptr, nullptr);
    return from_plpgsql<decltype(plpgsql_compile)>("plpgsql_compile")(frame, false);
}

template <typename Datum>
PLpgSQL_datum* copy_as(const PLpgSQL_datum* datum) {
    return reinterpret_cast<PLpgSQL_datum*>(make<Datum>(*reinterpret_cast<const Datum*>(datum)));
}

PLpgSQL_datum* copy_datum(PLpgSQL_datum* datum) {
    switch (datum->dtype) {
        case PLPGSQL_DTYPE_REC:
            return copy_as<PLpgSQL_rec>(datum);
        case PLPGSQL_DTYPE_RECFIELD:
            return copy_as<PLpgSQL_recfield>(datum);
        case PLPGSQL_DTYPE_VAR:
        case PLPGSQL_DTYPE_PROMISE:
            return copy_as<PLpgSQL_var>(datum);
        default:
            return datum;
    }
}

Node* first_column(const Query* query) {
    return query->targetList != NIL ? as_node(linitial_node(TargetEntry, query->targetList)->expr)
                                    : makeBoolConst(false, true);
}

// Goes through the statements in the order of the text.
class Reader {
public:
    Reader(const PLpgSQL_function* compiled, Oid row_type);
    Reader(const Reader&) = delete;

    FunctionBody read() {
        read_block(function_.action);
        return body_;
    }

private:
    template <typename Datum>
    Datum* datum(int number) {
        return reinterpret_cast<Datum*>(state_.datums[number]);
    }

    Query* read(const PLpgSQL_expr* expression);
    void read_all(const List* statements);
    void read_statement(const PLpgSQL_stmt* statement);
    void read_block(const PLpgSQL_stmt_block* block);
    void read_if(const PLpgSQL_stmt_if* statement);
    void read_case(const PLpgSQL_stmt_case* statement);
    void read_foreach(const PLpgSQL_stmt_foreach_a* loop);
    void read_raise(const PLpgSQL_stmt_raise* statement);
    void read_diagnostics(const PLpgSQL_stmt_getdiag* statement);
    void assign_value(int target, const Query* value);
    void assign_row(int target, const Query* rows);
    void note_assignment(int target);
    void give_shape(int target, TupleDesc shape);
    [[nodiscard]] bool is_untyped_record(int number) {
        return state_.datums[number]->dtype == PLPGSQL_DTYPE_REC && datum<PLpgSQL_rec>(number)->rectypeid == RECORDOID;
    }

    PLpgSQL_function function_;
    PLpgSQL_execstate state_{};
    FunctionBody body_;
    int line_ = 0;
};

Reader::Reader(const PLpgSQL_function* compiled, Oid row_type) : function_(*compiled) {
    function_.cur_estate = &state_;
    function_.fn_cxt = state_.datum_context = CurrentMemoryContext;
    state_.func = &function_;
    state_.ndatums = function_.ndatums;
    state_.datums = make_array<PLpgSQL_datum*>(function_.ndatums).data();
    std::transform(function_.datums, function_.datums + function_.ndatums, state_.datums, copy_datum);
    body_.assigned_types = lappend_oid(lappend_oid(lappend_oid(NIL, BOOLOID), INT4OID), function_.fn_rettype);
    if (OidIsValid(row_type)) {
        for (const int record : {function_.new_varno, function_.old_varno}) {
            datum<PLpgSQL_rec>(record)->erh = make_expanded_record_from_typeid(row_type, -1, CurrentMemoryContext);
        }
    }
}

Query* Reader::read(const PLpgSQL_expr* expression) {
    if (expression == nullptr) {
        return nullptr;
    }
    PLpgSQL_expr copy = *expression;
    copy.func = &function_;
    copy.paramnos = nullptr;
    const ParserSetupHook set_up = [](ParseState* names, void* own) {
        from_plpgsql<decltype(plpgsql_parser_setup)>("plpgsql_parser_setup")(names, static_cast<PLpgSQL_expr*>(own));
    };
    return body_.add_statement(copy.query, copy.parseMode, line_, set_up, &copy);
}

// An expression is analysed once, so it can count on a record's fields only if they are always the same.
void Reader::give_shape(int target, TupleDesc shape) {
    auto* record = datum<PLpgSQL_rec>(target);
    if (shape == nullptr) {
        body_.add(Kind::MixedRecord, line_, record->refname);
        return;
    }
    if (record->erh == nullptr) {
        record->erh = make_expanded_record_from_tupdesc(shape, CurrentMemoryContext);
        return;
    }
    TupleDesc known = expanded_record_get_tupdesc(record->erh);
    bool is_same = known->natts == shape->natts;
    for (int i = 0; is_same && i < shape->natts; ++i) {
        is_same = TupleDescAttr(known, i)->atttypid == TupleDescAttr(shape, i)->atttypid &&
                  strcmp(NameStr(TupleDescAttr(known, i)->attname), NameStr(TupleDescAttr(shape, i)->attname)) == 0;
    }
    if (!is_same) {
        body_.add(Kind::MixedRecord, line_, record->refname);
    }
}

void Reader::note_assignment(int target) {
    if (state_.datums[target]->dtype == PLPGSQL_DTYPE_ROW) {
        for (const int field : std::span(datum<PLpgSQL_row>(target)->varnos, datum<PLpgSQL_row>(target)->nfields)) {
            note_assignment(field);
        }
    } else if (const ErrorData* error = try_in_subtransaction([&] {
                   const Oid type = from_plpgsql<decltype(plpgsql_exec_get_datum_type)>("plpgsql_exec_get_datum_type")(
                       &state_, state_.datums[target]);
                   body_.assigned_types = list_append_unique_oid(body_.assigned_types, type);
               });
               error != nullptr && error->sqlerrcode != ERRCODE_UNDEFINED_COLUMN) {
        body_.add(Kind::Unreadable, line_, error->message);
    }
}

// `value` gives one column, and is null if there is none or it could not be read.
void Reader::assign_value(int target, const Query* value) {
    if (!is_untyped_record(target)) {
        note_assignment(target);
        return;
    }
    const Node* expression = value != nullptr ? first_column(value) : nullptr;
    if (expression == nullptr || (IsA(expression, Const) && reinterpret_cast<const Const*>(expression)->constisnull)) {
        return;
    }
    give_shape(target, get_expr_result_tupdesc(as_node(expression), true));
}

void Reader::assign_row(int target, const Query* rows) {
    if (!is_untyped_record(target)) {
        note_assignment(target);
    } else if (rows != nullptr) {
        give_shape(target, ExecCleanTypeFromTL(rows->targetList));
    }
}

void Reader::read_all(const List* statements) {
    check_stack_depth();
    for (const PLpgSQL_stmt* statement : each<const PLpgSQL_stmt*>(statements)) {
        line_ = statement->lineno;
        read_statement(statement);
    }
}

void Reader::read_block(const PLpgSQL_stmt_block* block) {
    for (const int number : std::span(block->initvarnos, block->n_initvars)) {
        line_ = datum<PLpgSQL_variable>(number)->lineno;
        assign_value(number, read(datum<PLpgSQL_variable>(number)->default_val));
    }
    read_all(block->body);
    if (block->exceptions != nullptr) {
        body_.add(Kind::ExceptionBlock,
                  static_cast<const PLpgSQL_exception*>(linitial(block->exceptions->exc_list))->lineno);
        for (const PLpgSQL_exception* handler : each<const PLpgSQL_exception*>(block->exceptions->exc_list)) {
            read_all(handler->action);
        }
    }
}

void Reader::read_if(const PLpgSQL_stmt_if* statement) {
    read(statement->cond);
    read_all(statement->then_body);
    for (const PLpgSQL_if_elsif* branch : each<const PLpgSQL_if_elsif*>(statement->elsif_list)) {
        line_ = branch->lineno;
        read(branch->cond);
        read_all(branch->stmts);
    }
    read_all(statement->else_body);
}

// As exec_stmt_case() does, this gives a hidden variable the type of the value that is tested.
void Reader::read_case(const PLpgSQL_stmt_case* statement) {
    if (const Query* tested = read(statement->t_expr)) {
        const Node* value = first_column(tested);
        datum<PLpgSQL_var>(statement->t_varno)->datatype = from_plpgsql<decltype(plpgsql_build_datatype)>(
            "plpgsql_build_datatype")(exprType(value), exprTypmod(value), function_.fn_input_collation, nullptr);
    }
    for (const PLpgSQL_case_when* branch : each<const PLpgSQL_case_when*>(statement->case_when_list)) {
        line_ = branch->lineno;
        read(branch->expr);
        read_all(branch->stmts);
    }
    read_all(statement->else_stmts);
}

void Reader::read_foreach(const PLpgSQL_stmt_foreach_a* loop) {
    const Query* array = read(loop->expr);
    if (array != nullptr && is_untyped_record(loop->varno)) {
        const Oid element = get_base_element_type(exprType(first_column(array)));
        give_shape(loop->varno, OidIsValid(element) && get_typtype(element) == TYPTYPE_COMPOSITE
                                    ? lookup_rowtype_tupdesc_copy(element, -1)
                                    : nullptr);
    } else {
        note_assignment(loop->varno);
    }
    read_all(loop->body);
}

void Reader::read_raise(const PLpgSQL_stmt_raise* statement) {
    for (const PLpgSQL_expr* parameter : each<const PLpgSQL_expr*>(statement->params)) {
        read(parameter);
    }
    for (const PLpgSQL_raise_option* option : each<const PLpgSQL_raise_option*>(statement->options)) {
        read(option->expr);
    }
}

void Reader::read_diagnostics(const PLpgSQL_stmt_getdiag* statement) {
    for (const PLpgSQL_diag_item* item : each<const PLpgSQL_diag_item*>(statement->diag_items)) {
        note_assignment(item->target);
        if (item->kind == PLPGSQL_GETDIAG_CONTEXT) {
            body_.add(Kind::CallStack, line_);
        }
    }
}

template <typename Statement>
const Statement* as(const PLpgSQL_stmt* statement) {
    return reinterpret_cast<const Statement*>(statement);
}

// A kind of statement that is not listed, such as one of a later server, counts as a command that could do anything.
void Reader::read_statement(const PLpgSQL_stmt* statement) {
    switch (statement->cmd_type) {
        case PLPGSQL_STMT_BLOCK:
            return read_block(as<PLpgSQL_stmt_block>(statement));
        case PLPGSQL_STMT_ASSIGN:
            return assign_value(as<PLpgSQL_stmt_assign>(statement)->varno,
                                read(as<PLpgSQL_stmt_assign>(statement)->expr));
        case PLPGSQL_STMT_IF:
            return read_if(as<PLpgSQL_stmt_if>(statement));
        case PLPGSQL_STMT_CASE:
            return read_case(as<PLpgSQL_stmt_case>(statement));
        case PLPGSQL_STMT_LOOP:
            return read_all(as<PLpgSQL_stmt_loop>(statement)->body);
        case PLPGSQL_STMT_WHILE:
            read(as<PLpgSQL_stmt_while>(statement)->cond);
            return read_all(as<PLpgSQL_stmt_while>(statement)->body);
        case PLPGSQL_STMT_FORI: {
            const auto* loop = as<PLpgSQL_stmt_fori>(statement);
            for (const PLpgSQL_expr* bound : {loop->lower, loop->upper, loop->step}) {
                read(bound);
            }
            return read_all(loop->body);
        }
        case PLPGSQL_STMT_FORS: {
            const auto* loop = as<PLpgSQL_stmt_fors>(statement);
            assign_row(loop->var->dno, read(loop->query));
            return read_all(loop->body);
        }
        case PLPGSQL_STMT_FOREACH_A:
            return read_foreach(as<PLpgSQL_stmt_foreach_a>(statement));
        case PLPGSQL_STMT_EXIT:
            read(as<PLpgSQL_stmt_exit>(statement)->cond);
            return;
        case PLPGSQL_STMT_RETURN:
            read(as<PLpgSQL_stmt_return>(statement)->expr);
            return;
        case PLPGSQL_STMT_RETURN_NEXT:
            read(as<PLpgSQL_stmt_return_next>(statement)->expr);
            return;
        case PLPGSQL_STMT_RETURN_QUERY:
            if (as<PLpgSQL_stmt_return_query>(statement)->dynquery != nullptr) {
                body_.add(Kind::DynamicSql, line_);
            }
            read(as<PLpgSQL_stmt_return_query>(statement)->query);
            return;
        case PLPGSQL_STMT_RAISE:
            return read_raise(as<PLpgSQL_stmt_raise>(statement));
        case PLPGSQL_STMT_ASSERT:
            read(as<PLpgSQL_stmt_assert>(statement)->cond);
            read(as<PLpgSQL_stmt_assert>(statement)->message);
            return;
        case PLPGSQL_STMT_EXECSQL: {
            const auto* command = as<PLpgSQL_stmt_execsql>(statement);
            const Query* rows = read(command->sqlstmt);
            return command->into ? assign_row(command->target->dno, rows) : void();
        }
        case PLPGSQL_STMT_PERFORM:
            read(as<PLpgSQL_stmt_perform>(statement)->expr);
            return;
        case PLPGSQL_STMT_GETDIAG:
            return read_diagnostics(as<PLpgSQL_stmt_getdiag>(statement));
        case PLPGSQL_STMT_DYNEXECUTE:
            read(as<PLpgSQL_stmt_dynexecute>(statement)->query);
            return body_.add(Kind::DynamicSql, line_);
        case PLPGSQL_STMT_DYNFORS:
            body_.add(Kind::DynamicSql, line_);
            return read_all(as<PLpgSQL_stmt_dynfors>(statement)->body);
        case PLPGSQL_STMT_FORC:
            body_.add(Kind::Cursor, line_);
            return read_all(as<PLpgSQL_stmt_forc>(statement)->body);
        case PLPGSQL_STMT_OPEN:
        case PLPGSQL_STMT_FETCH:
        case PLPGSQL_STMT_CLOSE:
            return body_.add(Kind::Cursor, line_);
        default:
            return body_.add(Kind::Command, line_,
                             from_plpgsql<decltype(plpgsql_stmt_typename)>("plpgsql_stmt_typename")(
                                 const_cast<PLpgSQL_stmt*>(statement)));
    }
}

}  // namespace

FunctionBody read_plpgsql_body(FuncExpr* call, Oid row_type) {
    const PLpgSQL_function* compiled = nullptr;
    if (const ErrorData* error = try_in_subtransaction([&] { compiled = compile(call, OidIsValid(row_type)); })) {
        FunctionBody body;
        body.add(Kind::Unreadable, 0, error->message);
        return body;
    }
    return Reader(compiled, row_type).read();
}

}  // namespace braid::pg
