#include "braid/write/source_traits.hpp"

#include "braid/pg/catalog.hpp"
#include "braid/pg/nodes.hpp"

namespace braid::write {
namespace {

using pg::has_node;

// Tables that some level of the query reads.
template <typename Test>
bool reads_table(Query* query, Test test) {
    return has_node(query, [&](Node* node) {
        if (!IsA(node, Query)) {
            return false;
        }
        const Query* level = castNode(Query, node);
        int index = 0;
        for (const RangeTblEntry* entry : pg::each<const RangeTblEntry*>(level->rtable)) {
            if (++index != level->resultRelation && entry->inFromCl && entry->rtekind == RTE_RELATION &&
                test(entry->relid)) {
                return true;
            }
        }
        return false;
    });
}

const RangeTblEntry* sole_from_item(const Query* query) {
    const List* from = query->jointree->fromlist;
    if (list_length(from) != 1 || !IsA(linitial(from), RangeTblRef)) {
        return nullptr;
    }
    return rt_fetch(linitial_node(RangeTblRef, from)->rtindex, query->rtable);
}

// The planner sizes a set-returning function only if that has a support function and constant arguments.
bool has_unknown_size(Node* node) {
    if (IsA(node, FuncExpr) && castNode(FuncExpr, node)->funcretset) {
        const FuncExpr* call = castNode(FuncExpr, node);
        return !OidIsValid(get_func_support(call->funcid)) || has_node(call->args, [](Node* argument) {
            return IsA(argument, Param) || IsA(argument, Var) || IsA(argument, SubLink);
        });
    }
    return IsA(node, TableFunc) || (IsA(node, CommonTableExpr) && castNode(CommonTableExpr, node)->cterecursive);
}

bool is_random(Node* node) {
    if (IsA(node, TableSampleClause)) {
        return castNode(TableSampleClause, node)->repeatable == nullptr;
    }
    return check_functions_in_node(
        node, [](Oid function, void* /*context*/) { return func_volatile(function) == PROVOLATILE_VOLATILE; }, nullptr);
}

// Every process of a parallel plan computes the inner side of a join, or a hashed sub-query, for itself. Where that
// is random, as in FROM big, gen_random_uuid() batch, each would get its own value, and stock has one.
bool could_repeat_random_work(Query* query) {
    check_stack_depth();
    if (has_node(query, [](Node* node) {
            return (IsA(node, SubLink) || IsA(node, CommonTableExpr)) && has_node(node, is_random);
        })) {
        return true;
    }
    if (sole_from_item(query) != nullptr || query->setOperations != nullptr) {
        for (const RangeTblEntry* entry : pg::each<const RangeTblEntry*>(query->rtable)) {
            if (entry->rtekind == RTE_SUBQUERY && could_repeat_random_work(entry->subquery)) {
                return true;
            }
        }
        return false;
    }
    Query without_output = *query;
    without_output.targetList = NIL;
    return has_node(&without_output, is_random);
}

bool is_aggregate_that_cannot_fail(Oid function) {
    constexpr std::array<Oid, 6> kOfIntegers{F_SUM_INT2, F_SUM_INT4, F_SUM_INT8, F_AVG_INT2, F_AVG_INT4, F_AVG_INT8};
    const std::string_view name = function < FirstNormalObjectId ? get_func_name(function) : "";
    return name == "min" || name == "max" || name == "count" || std::ranges::count(kOfIntegers, function) > 0;
}

bool has_at_most_one_row(const Query* query) {
    if (query->hasTargetSRFs || query->setOperations != nullptr || query->groupingSets != NIL) {
        return false;
    }
    const Node* limit = eval_const_expressions(nullptr, query->limitCount);
    const auto* count = reinterpret_cast<const Const*>(limit);
    return (query->hasAggs && query->groupClause == NIL) || query->jointree->fromlist == NIL ||
           (limit != nullptr && IsA(limit, Const) && !count->constisnull && query->limitOption == LIMIT_OPTION_COUNT &&
            DatumGetInt64(count->constvalue) == 1);
}

// Of the node itself. A leakproof function raises no error that depends on its arguments.
bool could_raise_error(Node* node) {
    switch (nodeTag(node)) {
        case T_SubLink: {
            const SubLink* link = castNode(SubLink, node);
            const bool wants_one_row = link->subLinkType == EXPR_SUBLINK || link->subLinkType == ROWCOMPARE_SUBLINK;
            return link->subLinkType == ARRAY_SUBLINK ||
                   (wants_one_row && !has_at_most_one_row(castNode(Query, link->subselect)));
        }
        case T_Aggref:
        case T_FuncExpr:
        case T_OpExpr:
        case T_DistinctExpr:
        case T_ScalarArrayOpExpr:
            return check_functions_in_node(
                node,
                [](Oid function, void* /*context*/) {
                    return !get_func_leakproof(function) && !is_aggregate_that_cannot_fail(function);
                },
                nullptr);
        case T_BoolExpr:
        case T_BooleanTest:
        case T_CaseExpr:
        case T_CaseTestExpr:
        case T_CoalesceExpr:
        case T_Const:
        case T_FromExpr:
        case T_JoinExpr:
        case T_List:
        case T_NullTest:
        case T_Param:
        case T_Query:
        case T_RangeTblRef:
        case T_RelabelType:
        case T_SortGroupClause:
        case T_TargetEntry:
        case T_Var:
            return false;
        default:
            return true;
    }
}

// The workers under a LIMIT read ahead, into rows that stock never gets to. A sort would have read them all anyway.
bool could_fail_past_limit(Query* query) {
    return has_node(query, [](Node* node) {
        if (!IsA(node, Query) || castNode(Query, node)->limitCount == nullptr ||
            castNode(Query, node)->sortClause != NIL) {
            return false;
        }
        Query rows = *castNode(Query, node);
        rows.limitCount = rows.limitOffset = nullptr;
        return has_node(&rows, could_raise_error);
    });
}

// The result of a sub-query is sent to workers as it is, even if it points into a temporary table.
bool is_temporary(Oid table) { return get_rel_persistence(table) == RELPERSISTENCE_TEMP; }

bool could_send_temporary_values(Query* query) {
    return reads_table(query, is_temporary) && has_node(query, [](Node* node) {
               return IsA(node, SubLink) &&
                      (castNode(SubLink, node)->subLinkType == ROWCOMPARE_SUBLINK || get_typlen(exprType(node)) == -1);
           });
}

// It must be the only thing in FROM, and one that the planner cannot inline.
const Node* function_run_before_first_row(const Query* query) {
    const RangeTblEntry* entry = sole_from_item(query);
    if (entry == nullptr) {
        return nullptr;
    }
    if (entry->rtekind == RTE_SUBQUERY) {
        return function_run_before_first_row(entry->subquery);
    }
    if (entry->rtekind != RTE_FUNCTION || list_length(entry->functions) != 1) {
        return nullptr;
    }
    const RangeTblFunction* function = linitial_node(RangeTblFunction, entry->functions);
    if (!IsA(function->funcexpr, FuncExpr)) {
        return nullptr;
    }
    const Oid oid = castNode(FuncExpr, function->funcexpr)->funcid;
    bool may_be_inlined = true;
    pg::with_cached_row<Form_pg_proc>(PROCOID, oid, [&](HeapTuple /*row*/, Form_pg_proc form) {
        may_be_inlined = form->prolang == SQLlanguageId && form->provolatile != PROVOLATILE_VOLATILE;
    });
    return may_be_inlined ? nullptr : pg::as_node(function);
}

}  // namespace

SourceTraits SourceTraits::of(Query* query) {
    SourceTraits traits;
    traits.size_is_a_guess = has_node(query, has_unknown_size);
    traits.early_function = function_run_before_first_row(query);
    traits.may_be_split = traits.early_function == nullptr && reads_table(query, [](Oid /*table*/) { return true; });
    return traits;
}

// The planner may inline a user's function in FROM, and with it sub-queries that are not in view yet.
bool sub_query_could_fail(Query* query) {
    return has_node(query, [](Node* node) {
        if (IsA(node, RangeTblFunction)) {
            const Node* call = castNode(RangeTblFunction, node)->funcexpr;
            return IsA(call, FuncExpr) && reinterpret_cast<const FuncExpr*>(call)->funcid >= FirstNormalObjectId;
        }
        return IsA(node, SubLink) && has_node(node, could_raise_error);
    });
}

bool parallel_plan_could_differ(Query* query) {
    return could_repeat_random_work(query) || could_fail_past_limit(query) || could_send_temporary_values(query);
}

}  // namespace braid::write
