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

void CodeUses::add_function(Oid function, Node* call) {
    if (is_built_in(function)) {
        built_in = list_append_unique_oid(built_in, function);
        return;
    }
    pg::with_cached_row<Form_pg_proc>(PROCOID, function, [&](HeapTuple row, Form_pg_proc /*form*/) {
        calls = list_append_unique(calls, describe_call(row, call));
    });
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
