// A load holds the leader in parallel mode with the command id marked as used, which is stricter than a parallel
// query: advancing the command counter is then an error. Volatile SQL and PL functions do that, and so does leaving
// an exception block. So a PARALLEL SAFE label is necessary but not enough.

#include "braid/write/plan/code_safety.hpp"

#include "braid/pg/catalog.hpp"
#include "braid/pg/libraries.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/unsafe/shared_session.hpp"
#include "braid/policy/function_text.hpp"

namespace braid::write {
namespace {

bool is_built_in(Oid object) { return object < FirstNormalObjectId; }

bool is_compiled(Oid function) {
    bool compiled = true;
    pg::with_cached_row<Form_pg_proc>(PROCOID, function, [&](HeapTuple /*row*/, Form_pg_proc form) {
        compiled = form->prolang == INTERNALlanguageId || form->prolang == ClanguageId;
    });
    return compiled;
}

bool first_visit(List** visited, Oid object) {
    if (list_member_oid(*visited, object)) {
        return false;
    }
    *visited = lappend_oid(*visited, object);
    return true;
}

bool builds_values(const Node* node) {
    switch (nodeTag(node)) {
        case T_CoerceToDomain:
        case T_CoerceViaIO:
        case T_FuncExpr:
            return true;
        default:
            return pg::is_json_query(node);
    }
}

// The sequence that a call of nextval() names, if it is a constant.
Oid sequence_of(const Node* node) {
    if (IsA(node, NextValueExpr)) {
        return reinterpret_cast<const NextValueExpr*>(node)->seqid;
    }
    const auto* call = reinterpret_cast<const FuncExpr*>(node);
    if (IsA(node, FuncExpr) && call->funcid == F_NEXTVAL && IsA(linitial(call->args), Const)) {
        const Const* name = linitial_node(Const, call->args);
        return name->constisnull ? InvalidOid : DatumGetObjectId(name->constvalue);
    }
    return InvalidOid;
}

const char* relabel_hint(Form_pg_proc function, bool make_stable) {
    if (is_built_in(function->oid)) {
        return "Compute its values in an earlier statement.";
    }
    return psprintf("If it changes nothing and needs no session state, run: ALTER FUNCTION %s%s PARALLEL SAFE;",
                    format_procedure(function->oid), make_stable ? " STABLE" : "");
}

constexpr const char* kSeesEarlierRows = "is VOLATILE, so it may count on seeing the rows before its own";

const char* stable_hint(Oid function) {
    if (is_built_in(function)) {
        return "Call it in a statement of its own.";
    }
    return psprintf(
        "A STABLE function that reads the table through a volatile helper may miss this statement's rows. "
        "If it neither does that nor changes data, run: ALTER FUNCTION %s STABLE;",
        format_procedure(function));
}

}  // namespace

void CodeUses::add_type(Oid type) {
    if (!is_built_in(type)) {
        types = list_append_unique_oid(types, type);
    }
}

void CodeUses::collect(Node* expression, const Node* except) {
    const auto add_types = [this](const List* candidates) {
        for (const Oid type : pg::each<Oid>(candidates)) {
            add_type(type);
        }
    };
    const check_function_callback add_function = [](Oid function, void* context) {
        auto* uses = static_cast<CodeUses*>(context);
        uses->functions = list_append_unique_oid(uses->functions, function);
        return false;
    };
    pg::visit_nodes(expression, [&](Node* node) {
        if (node == except) {
            return false;
        }
        if (const Oid sequence = sequence_of(node); OidIsValid(sequence)) {
            sequences = list_append_unique_oid(sequences, sequence);
            return false;
        }
        check_functions_in_node(node, add_function, this);
        if (builds_values(node)) {
            add_type(exprType(node));
        } else if (IsA(node, RangeTblFunction)) {
            add_types(castNode(RangeTblFunction, node)->funccoltypes);
        } else if (IsA(node, TableFunc)) {
            add_types(castNode(TableFunc, node)->coltypes);
        }
        return true;
    });
}

void CodeJudge::check(const CodeUses& uses, RunsIn place, User user) {
    for (const Oid function : pg::each<Oid>(uses.functions)) {
        check_function(function, place, user);
    }
    for (const Oid type : pg::each<Oid>(place == RunsIn::BetweenRounds ? NIL : uses.types)) {
        check_type(type);
    }
    for (const Oid sequence : pg::each<Oid>(uses.sequences)) {
        if (place == RunsIn::Leader) {
            found_sequence_ = true;
        } else if (first_visit(&others_judged_, sequence)) {
            blockers_->add(pg::describe_object(RelationRelationId, sequence),
                           "would not be advanced in the order of the rows", "Use it in a default or in the query.");
        }
    }
}

void CodeJudge::check_expression(Node* expression, RunsIn place, User user) {
    CodeUses uses;
    uses.collect(expression);
    check(uses, place, user);
}

void CodeJudge::block(Oid function, User user, const char* problem, const char* hint) {
    const char* object = pg::describe_object(ProcedureRelationId, function);
    if (blockers_->first_mention(object)) {
        const char* reason = OidIsValid(user.object) ? psprintf("%s, and %s uses it", problem,
                                                                pg::describe_object(user.catalog, user.object))
                                                     : problem;
        blockers_->add(object, reason, hint);
    }
}

void CodeJudge::check_function(Oid function, RunsIn place, User user) {
    if (!first_visit(&functions_judged_[static_cast<size_t>(place)], function)) {
        return;
    }
    if (place == RunsIn::Leader && (function == F_NEXTVAL || function == F_CURRVAL || function == F_LASTVAL)) {
        found_sequence_ = true;
        return;
    }
    check_stack_depth();
    pg::with_cached_row<Form_pg_proc>(PROCOID, function, [&](HeapTuple row, Form_pg_proc form) {
        const bool compiled = is_compiled(function);
        const bool takes_new_snapshots = !compiled && form->provolatile == PROVOLATILE_VOLATILE;
        may_read_tables_ = may_read_tables_ || (!compiled && form->provolatile != PROVOLATILE_IMMUTABLE);
        if (place == RunsIn::BetweenRounds) {
            if (takes_new_snapshots ||
                (form->provolatile == PROVOLATILE_VOLATILE && form->proparallel == PROPARALLEL_UNSAFE)) {
                block(function, user, kSeesEarlierRows, stable_hint(function));
            }
            return;
        }
        if (form->proparallel == PROPARALLEL_UNSAFE) {
            block(function, user, "is PARALLEL UNSAFE", relabel_hint(form, takes_new_snapshots));
        } else if (form->proparallel == PROPARALLEL_RESTRICTED && place == RunsIn::AnyWriter) {
            block(function, user, "is PARALLEL RESTRICTED", relabel_hint(form, takes_new_snapshots));
        } else if (takes_new_snapshots) {
            block(function, user, "is VOLATILE and not written in C", relabel_hint(form, true));
        }
        if (compiled && pg::reads_unshared_state(form)) {
            keep_in_leader(function, place, user);
        }
        if (is_built_in(function)) {
            return;
        }
        if (form->prosecdef || pg::column_of(row, PROCOID, Anum_pg_proc_proconfig)) {
            pg::load_library_of(function);
        }
        check_expression(pg::stored_expression(pg::column_of(row, PROCOID, Anum_pg_proc_proargdefaults)), place,
                         {ProcedureRelationId, function});
        if (form->prokind == PROKIND_AGGREGATE) {
            check_aggregate(function, place);
        } else if (!compiled) {
            check_function_body(row, place, user);
        }
    });
}

void CodeJudge::keep_in_leader(Oid function, RunsIn place, User user) {
    if (place == RunsIn::AnyWriter) {
        block(function, user, "reads session state that workers lack", "Call it in a default or in the query.");
    }
    found_session_state_ = true;
}

// The server's own trigger functions for text search only compute a column.
void CodeJudge::check_before_trigger(Oid function, User trigger) {
    if (function == F_TSVECTOR_UPDATE_TRIGGER || function == F_TSVECTOR_UPDATE_TRIGGER_COLUMN) {
        return;
    }
    may_read_tables_ = true;
    if (func_volatile(function) == PROVOLATILE_VOLATILE) {
        block(function, trigger, kSeesEarlierRows, stable_hint(function));
    }
}

// The server records no dependencies for a body given as text, so every function that bears a name found in it
// counts as called.
void CodeJudge::check_function_body(HeapTuple row, RunsIn place, User user) {
    const auto* form = reinterpret_cast<Form_pg_proc>(GETSTRUCT(row));
    const User caller{ProcedureRelationId, form->oid};
    if (Node* parsed = pg::stored_expression(pg::column_of(row, PROCOID, Anum_pg_proc_prosqlbody))) {
        check_expression(parsed, place, caller);
        return;
    }
    if (form->prolang != SQLlanguageId && strcmp(get_language_name(form->prolang, false), "plpgsql") != 0) {
        block(form->oid, user, "is in a language that may start subtransactions", "Rewrite it in SQL or PL/pgSQL.");
        return;
    }
    const std::string_view body = TextDatumGetCString(pg::column_of(row, PROCOID, Anum_pg_proc_prosrc).value_or(0));
    if (form->prolang != SQLlanguageId && policy::may_have_exception_block(body)) {
        block(form->oid, user, "has an EXCEPTION block", "Rewrite it without one.");
    }
    size_t position = 0;
    while (const std::optional<policy::Word> name = policy::next_called_name(body, position)) {
        const char* folded = name->quoted ? pnstrdup(name->text.data(), name->text.size())
                                          : downcase_identifier(name->text.data(), name->text.size(), false, false);
        CatCList* namesakes =
            SearchSysCacheList1(PROCNAMEARGSNSP, DirectFunctionCall1(namein, CStringGetDatum(folded)));
        // A name such as age() also belongs to harmless functions, which are far likelier to be meant.
        Oid needs_leader = InvalidOid;
        bool has_harmless_namesake = false;
        for (int i = 0; i < namesakes->n_members; ++i) {
            const auto* callee = reinterpret_cast<Form_pg_proc>(GETSTRUCT(&namesakes->members[i]->tuple));
            if (!is_built_in(callee->oid)) {
                check_function(callee->oid, place, caller);
            } else if (callee->proparallel == PROPARALLEL_RESTRICTED || pg::reads_unshared_state(callee)) {
                needs_leader = callee->oid;
            } else {
                has_harmless_namesake = true;
            }
        }
        if (OidIsValid(needs_leader) && !has_harmless_namesake) {
            keep_in_leader(needs_leader, place, caller);
        }
        ReleaseSysCacheList(namesakes);
    }
}

// The aggregate's own label speaks for its parts, but not their volatility or exception blocks.
void CodeJudge::check_aggregate(Oid aggregate, RunsIn place) {
    pg::with_cached_row<Form_pg_aggregate>(AGGFNOID, aggregate, [&](HeapTuple /*row*/, Form_pg_aggregate form) {
        for (const Oid part : {form->aggtransfn, form->aggfinalfn, form->aggcombinefn, form->aggmtransfn,
                               form->aggminvtransfn, form->aggmfinalfn}) {
            if (OidIsValid(part) && !is_compiled(part)) {
                check_function(part, place, {ProcedureRelationId, aggregate});
            }
        }
    });
}

void CodeJudge::check_operator_class(Oid operator_class, User user) {
    if (is_built_in(operator_class) || !first_visit(&others_judged_, operator_class)) {
        return;
    }
    pg::with_cached_row<Form_pg_opclass>(CLAOID, operator_class, [&](HeapTuple /*row*/, Form_pg_opclass form) {
        CatCList* support = SearchSysCacheList1(AMPROCNUM, ObjectIdGetDatum(form->opcfamily));
        for (int i = 0; i < support->n_members; ++i) {
            // Extensions seldom label compiled support functions, and the server runs them in parallel index scans
            // and builds without asking.
            const Oid function = reinterpret_cast<Form_pg_amproc>(GETSTRUCT(&support->members[i]->tuple))->amproc;
            if (!is_compiled(function)) {
                check_function(function, RunsIn::AnyWriter, user);
            }
        }
        ReleaseSysCacheList(support);
    });
}

// An input function hides domain constraints from the planner, so they can end up in any process.
void CodeJudge::check_type(Oid type) {
    if (is_built_in(type) || !first_visit(&others_judged_, type)) {
        return;
    }
    check_stack_depth();
    pg::with_cached_row<Form_pg_type>(TYPEOID, type, [&](HeapTuple /*row*/, Form_pg_type form) {
        if (form->typtype == TYPTYPE_DOMAIN) {
            pg::scan_catalog<Form_pg_constraint>(
                ConstraintRelationId, ConstraintTypidIndexId, Anum_pg_constraint_contypid, type,
                [&](HeapTuple row, Form_pg_constraint /*constraint*/, TupleDesc descriptor) {
                    check_expression(pg::stored_expression(pg::column_of(row, descriptor, Anum_pg_constraint_conbin)),
                                     RunsIn::AnyWriter, {TypeRelationId, type});
                });
        } else if (form->typtype == TYPTYPE_COMPOSITE) {
            pg::scan_catalog<Form_pg_attribute>(AttributeRelationId, AttributeRelidNumIndexId,
                                                Anum_pg_attribute_attrelid, form->typrelid,
                                                [&](HeapTuple /*row*/, Form_pg_attribute column,
                                                    TupleDesc /*descriptor*/) { check_type(column->atttypid); });
        }
        for (const Oid inner :
             {form->typbasetype, form->typelem, get_range_subtype(type), get_multirange_range(type)}) {
            check_type(inner);
        }
    });
}

}  // namespace braid::write
