#include "braid/write/plan/code_graph.hpp"

#include "braid/pg/catalog.hpp"
#include "braid/pg/libraries.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/sql.hpp"
#include "braid/pg/subtransaction.hpp"
#include "braid/pg/unsafe/plpgsql_body.hpp"

namespace braid::write {
namespace {

using Kind = Finding::Kind;
using Part = pg::BodyPart::Kind;

// A table that a function names may be one that this write would never read, so its lock is not worth a long wait.
constexpr const char* kLockPatience = "100ms";

constexpr const char* kMoveItOut = "Do that in an AFTER trigger, or in a statement of its own.";

void add_call(List** calls, Routine* callee, int line) {
    if (callee != nullptr) {
        *calls = lappend(*calls, pg::make<Routine::Call>(callee, line));
    }
}

// These look for a cast to json on each value of a type that is not built in.
bool converts_any_type_to_json(const FormData_pg_proc* function) {
    const std::span<const Oid> arguments(function->proargtypes.values, function->pronargs);
    return (function->prorettype == JSONOID || function->prorettype == JSONBOID) &&
           std::ranges::any_of(arguments, [](Oid type) { return get_typtype(type) == TYPTYPE_PSEUDO; });
}

// Those that users have made with a function that is not in C, as a list of FormData_pg_cast.
List* find_users_casts() {
    List* casts = NIL;
    pg::scan_users_objects<Form_pg_cast>(CastRelationId, CastOidIndexId, Anum_pg_cast_oid, [&](Form_pg_cast cast) {
        if (!pg::is_compiled(cast->castfunc)) {
            casts = lappend(casts, pg::make<FormData_pg_cast>(*cast));
        }
    });
    return casts;
}

// Setting a custom one would create it for the rest of the session, though the function may never be called.
void apply_known_settings(ArrayType* settings) {
    Datum* entries = nullptr;
    int count = 0;
    deconstruct_array(settings, TEXTOID, -1, false, TYPALIGN_INT, &entries, nullptr, &count);
    for (const Datum entry : std::span(entries, count)) {
        const char* pair = TextDatumGetCString(entry);
        const char* name = pnstrdup(pair, strcspn(pair, "="));
        const bool is_custom = strchr(name, '.') != nullptr && !std::string_view(name).starts_with("plpgsql.");
        if (!is_custom || GetConfigOption(name, true, false) != nullptr) {
            set_config_option(name, pair + strlen(name) + 1, superuser() ? PGC_SUSET : PGC_USERSET, PGC_S_SESSION,
                              GUC_ACTION_SAVE, true, 0, false);
        }
    }
}

// This follows fmgr_security_definer(). After an error, the abort undoes it.
template <typename Body>
void as_when_called(HeapTuple function, Body body) {
    const auto* form = reinterpret_cast<Form_pg_proc>(GETSTRUCT(function));
    Oid caller = InvalidOid;
    int context = 0;
    GetUserIdAndSecContext(&caller, &context);
    const int level = NewGUCNestLevel();
    if (form->prosecdef) {
        SetUserIdAndSecContext(form->proowner, context | SECURITY_LOCAL_USERID_CHANGE);
    }
    if (const std::optional<Datum> settings = pg::column_of(function, PROCOID, Anum_pg_proc_proconfig)) {
        apply_known_settings(DatumGetArrayTypeP(*settings));
    }
    pg::apply_settings({{"lock_timeout", kLockPatience}}, GUC_ACTION_SAVE);
    body();
    AtEOXact_GUC(true, level);
    SetUserIdAndSecContext(caller, context);
}

// A transaction that has opened a temporary table cannot be prepared, and the function may never get that far.
template <typename Read>
const ErrorData* try_to_read(Read read) {
    const bool may_be_prepared = max_prepared_xacts > 0 && (MyXactFlags & XACT_FLAGS_ACCESSEDTEMPNAMESPACE) == 0;
    const ErrorData* error = pg::try_in_subtransaction([&] {
        read();
        if (may_be_prepared && (MyXactFlags & XACT_FLAGS_ACCESSEDTEMPNAMESPACE) != 0) {
            ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                    errmsg("it names a temporary object, and the transaction may yet be prepared"));
        }
    });
    if (may_be_prepared) {
        MyXactFlags &= ~XACT_FLAGS_ACCESSEDTEMPNAMESPACE;
    }
    return error;
}

}  // namespace

List* CodeGraph::calls_of(const CodeUses& uses) {
    List* calls = NIL;
    pg::in_context(memory_, [&] { add_calls(&calls, uses, 0); });
    return calls;
}

List* CodeGraph::interpreted_functions() const {
    List* functions = NIL;
    for (const Routine* routine : pg::each<const Routine*>(routines_)) {
        if (routine->is_interpreted) {
            functions = list_append_unique_oid(functions, routine->object);
        }
    }
    return functions;
}

void CodeGraph::add_calls(List** calls, const CodeUses& uses, int line) {
    check_stack_depth();
    for (const Oid oid : pg::each<Oid>(uses.built_in)) {
        add_call(calls, function(makeFuncExpr(oid, InvalidOid, NIL, InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL)),
                 line);
    }
    for (FuncExpr* call : pg::each<FuncExpr*>(uses.calls)) {
        add_call(calls, function(call), line);
    }
    for (const Oid oid : pg::each<Oid>(uses.types)) {
        add_call(calls, type(oid), line);
    }
    for (const Oid oid : pg::each<Oid>(uses.sequences)) {
        Routine* sequence = find(RelationRelationId, oid, nullptr);
        if (sequence == nullptr) {
            sequence = add(RelationRelationId, oid, nullptr);
            sequence->add(Kind::UsesSequence, "is advanced");
        }
        add_call(calls, sequence, line);
    }
}

// What converting any value to the type can run.
void CodeGraph::add_conversions(List** calls, Oid oid, int line) {
    add_casts_to(calls, oid, false, line);
    add_call(calls, type(oid), line);
}

void CodeGraph::add_casts_to(List** calls, Oid oid, bool explicit_too, int line) {
    if (!users_casts_) {
        users_casts_ = find_users_casts();
    }
    for (const auto* cast : pg::each<const FormData_pg_cast*>(*users_casts_)) {
        if (cast->casttarget == oid && (explicit_too || cast->castcontext != COERCION_CODE_EXPLICIT)) {
            CodeUses uses;
            uses.add_function(cast->castfunc);
            add_calls(calls, uses, line);
        }
    }
}

Routine* CodeGraph::find(Oid catalog, Oid object, const FuncExpr* call) const {
    for (Routine* routine : pg::each<Routine*>(routines_)) {
        if (routine->object == object && routine->catalog == catalog && routine->user == GetUserId() &&
            strcmp(routine->search_path, namespace_search_path) == 0 && equal(routine->call, call)) {
            return routine;
        }
    }
    return nullptr;
}

// It is listed before it is read, which ends any recursion.
Routine* CodeGraph::add(Oid catalog, Oid object, FuncExpr* call) {
    auto* routine = pg::make<Routine>();
    routine->catalog = catalog;
    routine->object = object;
    routine->call = pg::copy_node(call);
    routine->user = GetUserId();
    routine->search_path = pstrdup(namespace_search_path);
    routines_ = lappend(routines_, routine);
    return routine;
}

Routine* CodeGraph::function(FuncExpr* call) {
    Routine* routine = find(ProcedureRelationId, call->funcid, call);
    if (routine != nullptr) {
        return routine;
    }
    pg::with_cached_row<Form_pg_proc>(PROCOID, call->funcid, [&](HeapTuple row, Form_pg_proc form) {
        routine = add(ProcedureRelationId, call->funcid, call);
        routine->is_volatile = form->provolatile == PROVOLATILE_VOLATILE;
        routine->label = form->proparallel;
        if (is_built_in(form->oid)) {
            routine->add_by_label(form);
            if (converts_any_type_to_json(form)) {
                add_casts_to(&routine->calls, JSONOID, true, 0);
            }
            return;
        }
        if (form->prosecdef || pg::column_of(row, PROCOID, Anum_pg_proc_proconfig)) {
            pg::load_library_of(form->oid);
        }
        CodeUses defaults;
        defaults.collect(pg::stored_expression(pg::column_of(row, PROCOID, Anum_pg_proc_proargdefaults)));
        add_calls(&routine->calls, defaults, 0);
        if (form->prokind == PROKIND_AGGREGATE) {
            read_aggregate(routine);
        } else if (pg::is_compiled(form->oid)) {
            routine->add_by_label(form);
        } else {
            read_interpreted(routine, row);
        }
    });
    return routine;
}

// An input function runs the constraints of each domain within its type.
Routine* CodeGraph::type(Oid oid) {
    Routine* routine = is_built_in(oid) ? nullptr : find(TypeRelationId, oid, nullptr);
    if (routine != nullptr || is_built_in(oid)) {
        return routine;
    }
    pg::with_cached_row<Form_pg_type>(TYPEOID, oid, [&](HeapTuple /*row*/, Form_pg_type form) {
        routine = add(TypeRelationId, oid, nullptr);
        CodeUses constraints;
        List* inner = NIL;
        if (form->typtype == TYPTYPE_DOMAIN) {
            pg::scan_catalog<Form_pg_constraint>(
                ConstraintRelationId, ConstraintTypidIndexId, Anum_pg_constraint_contypid, oid,
                [&](HeapTuple row, Form_pg_constraint /*constraint*/, TupleDesc descriptor) {
                    constraints.collect(
                        pg::stored_expression(pg::column_of(row, descriptor, Anum_pg_constraint_conbin)));
                });
        } else if (form->typtype == TYPTYPE_COMPOSITE) {
            pg::scan_catalog<Form_pg_attribute>(
                AttributeRelationId, AttributeRelidNumIndexId, Anum_pg_attribute_attrelid, form->typrelid,
                [&](HeapTuple /*row*/, Form_pg_attribute column, TupleDesc /*descriptor*/) {
                    inner = list_append_unique_oid(inner, column->atttypid);
                });
        }
        for (const Oid part : {form->typbasetype, form->typelem, get_range_subtype(oid), get_multirange_range(oid)}) {
            inner = list_append_unique_oid(inner, part);
        }
        add_calls(&routine->calls, constraints, 0);
        for (const Oid part : pg::each<Oid>(inner)) {
            add_conversions(&routine->calls, part, 0);
        }
    });
    return routine;
}

// An aggregate's own label speaks for its parts in C.
void CodeGraph::read_aggregate(Routine* routine) {
    CodeUses parts;
    pg::with_cached_row<Form_pg_aggregate>(AGGFNOID, routine->object, [&](HeapTuple /*row*/, Form_pg_aggregate form) {
        for (const Oid part : {form->aggtransfn, form->aggfinalfn, form->aggcombinefn, form->aggmtransfn,
                               form->aggminvtransfn, form->aggmfinalfn}) {
            if (OidIsValid(part) && (routine->label == PROPARALLEL_UNSAFE || !pg::is_compiled(part))) {
                parts.add_function(part);
            }
        }
    });
    add_calls(&routine->calls, parts, 0);
}

void CodeGraph::read_interpreted(Routine* routine, HeapTuple row) {
    const Oid language = reinterpret_cast<Form_pg_proc>(GETSTRUCT(row))->prolang;
    if (language != SQLlanguageId && strcmp(get_language_name(language, false), "plpgsql") != 0) {
        routine->add(Kind::Unproved, "is in a language that pg_braid cannot read", 0, "Rewrite it in SQL or PL/pgSQL.");
        return;
    }
    routine->is_interpreted = true;
    if (IsInParallelMode()) {
        routine->add(Kind::Unproved, "is new to this statement", 0, "Run the statement again.");
    } else if (const ErrorData* error = try_to_read([&] { as_when_called(row, [&] { read_body(routine, row); }); })) {
        routine->add(Kind::Unproved, psprintf("could not be read (%s)", error->message), 0, "Correct it.");
    }
}

void CodeGraph::read_body(Routine* routine, HeapTuple row) {
    const auto* form = reinterpret_cast<Form_pg_proc>(GETSTRUCT(row));
    Oid row_type = InvalidOid;
    if (form->prorettype == TRIGGEROID) {
        const List* own_type = routine->call->args;  // see CodeUses::add_trigger()
        row_type = own_type != NIL ? exprType(pg::as_node(linitial(own_type))) : get_rel_type_id(target_);
    }
    const pg::FunctionBody body = form->prolang == SQLlanguageId ? pg::read_sql_body(row, routine->call)
                                                                 : pg::read_plpgsql_body(routine->call, row_type);
    for (const pg::BodyPart* part : pg::each<const pg::BodyPart*>(body.parts)) {
        switch (part->kind) {
            case Part::Query:
                read_query(routine, part->query, part->line);
                break;
            case Part::ExceptionBlock:
                routine->add(Kind::NeedsLeaderAlone, "has an EXCEPTION block", part->line);
                break;
            case Part::CallStack:
                routine->add(Kind::NeedsLeader, "reads its call stack", part->line);
                break;
            case Part::Command:
                routine->add(Kind::Unproved, psprintf("runs %s", part->text), part->line, kMoveItOut);
                break;
            case Part::DynamicSql:
                routine->add_unproved("runs dynamic SQL", part->line, "Write the statement out, without EXECUTE.");
                break;
            case Part::Cursor:
                routine->add_unproved("uses a cursor", part->line, "Use FOR ... IN SELECT in its place.");
                break;
            case Part::MixedRecord:
                routine->add_unproved(
                    psprintf("gives record %s fields that are not always the same", quote_identifier(part->text)),
                    part->line, "Use a variable of its own for each kind of row.");
                break;
            case Part::LockedTable:
                routine->add_unproved("reads a table that another session has locked", part->line,
                                      "Run the statement again once that lock is gone.");
                break;
            case Part::Unreadable:
                routine->add_unproved(psprintf("could not be read (%s)", part->text), part->line,
                                      "Correct that statement, or take it out.");
                break;
        }
    }
    for (const Oid assigned : pg::each<Oid>(body.assigned_types)) {
        add_conversions(&routine->calls, assigned, 0);
    }
}

void CodeGraph::read_query(Routine* routine, Query* query, int line) {
    CodeUses uses;
    pg::visit_nodes(pg::as_node(query), [&](Node* node) {
        if (IsA(node, Const)) {
            uses.add_type(exprType(node));  // each process that runs the function parses its literals
        }
        if (IsA(node, Query)) {
            if (castNode(Query, node)->rowMarks != NIL) {
                routine->add(Kind::Unproved, "locks rows", line, kMoveItOut);
            }
            for (const RangeTblEntry* entry : pg::each<const RangeTblEntry*>(castNode(Query, node)->rtable)) {
                read_table(routine, entry, line);
            }
        }
        return true;
    });
    uses.collect(pg::as_node(query));
    add_calls(&routine->calls, uses, line);
}

void CodeGraph::read_table(Routine* routine, const RangeTblEntry* entry, int line) {
    if (entry->rtekind != RTE_RELATION || entry->relkind == RELKIND_VIEW) {
        return;
    }
    if (target_tables_ == NIL && OidIsValid(target_)) {
        for (const Oid table : pg::each<Oid>(lappend_oid(list_copy(also_written_), target_))) {
            target_tables_ = list_concat(target_tables_, find_all_inheritors(table, NoLock, nullptr));
        }
    }
    const char* reads = psprintf("reads %s", pg::describe_object(RelationRelationId, entry->relid));
    bool reads_target = false;
    bool needs_leader = false;
    CodeUses planning;
    for (const Oid table : pg::each<Oid>(entry->inh ? find_all_inheritors(entry->relid, NoLock, nullptr)
                                                    : lappend_oid(NIL, entry->relid))) {
        reads_target = reads_target || list_member_oid(target_tables_, table);
        planning.add_folded_for(table);
        pg::with_cached_row<Form_pg_class>(RELOID, table, [&](HeapTuple /*row*/, Form_pg_class form) {
            needs_leader =
                needs_leader || form->relpersistence == RELPERSISTENCE_TEMP || form->relkind == RELKIND_FOREIGN_TABLE;
        });
    }
    add_calls(&routine->calls, planning, line);
    if (reads_target) {
        routine->add(Kind::ReadsTarget, reads, line, kMoveItOut);
    }
    if (entry->relkind == RELKIND_SEQUENCE) {
        routine->add(Kind::UsesSequence, reads, line);
    } else if (needs_leader) {
        routine->add(Kind::NeedsLeader, reads, line);
    }
}

}  // namespace braid::write
