#include "braid/write/plan/code_uses.hpp"

#include "braid/pg/catalog.hpp"
#include "braid/pg/nodes.hpp"

namespace braid::write {
namespace {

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

bool is_polymorphic(const FormData_pg_proc* function) {
    const std::span<const Oid> arguments(function->proargtypes.values, function->pronargs);
    return std::ranges::any_of(
        arguments, [](Oid type) { return IsPolymorphicType(type) || type == RECORDOID || type == RECORDARRAYOID; });
}

// The types of a polymorphic function's arguments and result decide what its body means.
FuncExpr* describe_call(HeapTuple function, Node* call) {
    const auto* form = reinterpret_cast<Form_pg_proc>(GETSTRUCT(function));
    FuncExpr* stub = makeFuncExpr(form->oid, form->prorettype, NIL, InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
    if (call == nullptr || (!IsA(call, FuncExpr) && !IsA(call, OpExpr))) {
        return stub;
    }
    stub->inputcollid = exprInputCollation(call);
    if (is_polymorphic(form)) {
        stub->funcresulttype = exprType(call);
        stub->funcvariadic = IsA(call, FuncExpr) && castNode(FuncExpr, call)->funcvariadic;
        List* given = IsA(call, FuncExpr) ? castNode(FuncExpr, call)->args : castNode(OpExpr, call)->args;
        for (const Node* argument :
             pg::each<const Node*>(expand_function_arguments(given, false, stub->funcresulttype, function))) {
            stub->args = lappend(stub->args, makeNullConst(exprType(argument), -1, InvalidOid));
        }
    }
    return stub;
}

}  // namespace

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

void CodeUses::add_function(Oid function, Node* call) {
    if (is_built_in(function)) {
        built_in = list_append_unique_oid(built_in, function);
        return;
    }
    pg::with_cached_row<Form_pg_proc>(PROCOID, function, [&](HeapTuple row, Form_pg_proc /*form*/) {
        calls = list_append_unique(calls, describe_call(row, call));
    });
}

// Partitions have the same columns as the target, so one proof serves for all. The exception is one whose row type has
// functions or casts of its own. That type is given as an argument.
void CodeUses::add_trigger(Oid function, Oid table) {
    const Oid type = get_rel_type_id(table);
    std::array<ScanKeyData, 2> keys{};
    ScanKeyInit(keys.data(), Anum_pg_depend_refclassid, BTEqualStrategyNumber, F_OIDEQ,
                ObjectIdGetDatum(TypeRelationId));
    ScanKeyInit(&keys[1], Anum_pg_depend_refobjid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(type));
    bool has_own_code = false;
    pg::scan_catalog_by<Form_pg_depend>(DependRelationId, DependReferenceIndexId, keys,
                                        [&](HeapTuple /*row*/, Form_pg_depend user, TupleDesc /*descriptor*/) {
                                            has_own_code = has_own_code || user->classid != TypeRelationId;
                                        });
    if (!has_own_code || is_built_in(function)) {
        add_function(function);
        return;
    }
    calls = lappend(calls, makeFuncExpr(function, TRIGGEROID, pg::list_of({makeNullConst(type, -1, InvalidOid)}),
                                        InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL));
}

void CodeUses::add_folded_for(Oid table) {
    const auto add_stored = [&](std::optional<Datum> source) {
        pg::visit_nodes(pg::stored_expression(source), [&](Node* node) {
            const bool is_constant = !contain_var_clause(node);
            collect(is_constant ? node : nullptr);
            return !is_constant;
        });
    };
    const auto add_columns = [&](std::initializer_list<AttrNumber> columns) {
        return [&add_stored, columns](HeapTuple row, const void* /*form*/, TupleDesc descriptor) {
            for (const AttrNumber column : columns) {
                add_stored(pg::column_of(row, descriptor, column));
            }
        };
    };
    pg::scan_catalog<const void*>(IndexRelationId, IndexIndrelidIndexId, Anum_pg_index_indrelid, table,
                                  add_columns({Anum_pg_index_indexprs, Anum_pg_index_indpred}));
    pg::scan_catalog<const void*>(ConstraintRelationId, ConstraintRelidTypidNameIndexId, Anum_pg_constraint_conrelid,
                                  table, add_columns({Anum_pg_constraint_conbin}));
    pg::scan_catalog<const void*>(StatisticExtRelationId, StatisticExtRelidIndexId, Anum_pg_statistic_ext_stxrelid,
                                  table, add_columns({Anum_pg_statistic_ext_stxexprs}));
    pg::scan_catalog<const void*>(PartitionedRelationId, PartitionedRelidIndexId, Anum_pg_partitioned_table_partrelid,
                                  table, add_columns({Anum_pg_partitioned_table_partexprs}));
}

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
    pg::visit_nodes(expression, [&](Node* node) {
        if (node == except) {
            return false;
        }
        if (const Oid sequence = sequence_of(node); OidIsValid(sequence)) {
            sequences = list_append_unique_oid(sequences, sequence);
            return false;
        }
        pg::for_each_function_in(node, [&](Oid function) { add_function(function, node); });
        if (builds_values(node)) {
            add_type(exprType(node));
        }
        if (IsA(node, FuncExpr)) {
            add_type(pg::type_tried_by(castNode(FuncExpr, node)));
        } else if (IsA(node, RangeTblFunction)) {
            add_types(castNode(RangeTblFunction, node)->funccoltypes);
        } else if (IsA(node, TableFunc)) {
            add_types(castNode(TableFunc, node)->coltypes);
        } else if (pg::is_json_constructor(node)) {
            add_function(F_TO_JSON);
        } else if (IsA(node, SortGroupClause)) {
            for (const Oid comparison :
                 {castNode(SortGroupClause, node)->eqop, castNode(SortGroupClause, node)->sortop}) {
                if (!is_built_in(comparison)) {
                    add_function(get_opcode(comparison));
                }
            }
        }
        return true;
    });
}

List* CodeUses::to_list() const { return pg::list_of({built_in, calls, types, sequences}); }

CodeUses CodeUses::from_list(const List* lists) {
    const auto list = [&](int position) { return static_cast<List*>(list_nth(lists, position)); };
    return {list(0), list(1), list(2), list(3)};
}

}  // namespace braid::write
