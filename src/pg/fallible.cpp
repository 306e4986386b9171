#include "braid/pg/fallible.hpp"

#include "braid/pg/nodes.hpp"

namespace braid::pg {
namespace {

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

bool result_could_be_refused(SubLinkType kind, const Query* query) {
    return kind == ARRAY_SUBLINK ||
           ((kind == EXPR_SUBLINK || kind == ROWCOMPARE_SUBLINK) && !has_at_most_one_row(query));
}

bool has_virtual_columns(Oid oid) {
    Relation table = table_open(oid, NoLock);
    const bool found = has_virtual_generated_columns(RelationGetDescr(table));
    table_close(table, NoLock);
    return found;
}

// A CTE's query hangs on another level, and reading a foreign table or a virtual column runs code that is not in view.
bool reads_hidden_code(const Query* query) {
    for (const RangeTblEntry* entry : each<const RangeTblEntry*>(query->rtable)) {
        if (entry->rtekind == RTE_CTE || (entry->rtekind == RTE_RELATION && (entry->relkind == RELKIND_FOREIGN_TABLE ||
                                                                             has_virtual_columns(entry->relid)))) {
            return true;
        }
    }
    return false;
}

// Of the node itself. A leakproof function raises no error that depends on its arguments.
bool node_could_raise_error(Node* node) {
    switch (nodeTag(node)) {
        case T_SubLink: {
            const SubLink* link = castNode(SubLink, node);
            return result_could_be_refused(link->subLinkType, castNode(Query, link->subselect));
        }
        case T_Query:
            return reads_hidden_code(castNode(Query, node));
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
        case T_RangeTblRef:
        case T_RelabelType:
        case T_SortGroupClause:
        case T_TargetEntry:
        case T_Var:
        case T_WindowClause:
            return false;
        default:
            return true;
    }
}

}  // namespace

bool could_raise_error(const void* tree) { return has_node(tree, node_could_raise_error); }

bool initplan_could_raise_error(const PlannerInfo* root, const SubPlan* initplan) {
    const Query* query = list_nth_node(PlannerInfo, root->glob->subroots, initplan->plan_id - 1)->parse;
    return result_could_be_refused(initplan->subLinkType, query) || could_raise_error(query);
}

}  // namespace braid::pg
