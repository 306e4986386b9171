#include "braid/write/plan/source_traits.hpp"

#include "braid/buffer/flat_row.hpp"
#include "braid/pg/catalog.hpp"
#include "braid/pg/fallible.hpp"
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
            if ((++index != level->resultRelation || level->commandType != CMD_INSERT) && entry->inFromCl &&
                entry->rtekind == RTE_RELATION && test(entry->relid)) {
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

// Most queries can be ruled out without a look at their expressions.
bool may_have_unknown_size(const Query* query) {
    bool may = query->hasTargetSRFs || query->hasSubLinks || query->cteList != NIL;
    for (const RangeTblEntry* entry : pg::each<const RangeTblEntry*>(query->rtable)) {
        may = may || entry->rtekind == RTE_FUNCTION || entry->rtekind == RTE_TABLEFUNC ||
              (entry->rtekind == RTE_SUBQUERY && may_have_unknown_size(entry->subquery));
    }
    return may;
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
    // A MERGE is joined to its target only as it is planned.
    if (query->commandType != CMD_MERGE && (sole_from_item(query) != nullptr || query->setOperations != nullptr)) {
        for (const RangeTblEntry* entry : pg::each<const RangeTblEntry*>(query->rtable)) {
            if (entry->rtekind == RTE_SUBQUERY && could_repeat_random_work(entry->subquery)) {
                return true;
            }
        }
        return false;
    }
    Query without_output = *query;
    without_output.targetList = without_output.mergeActionList = NIL;
    return has_node(&without_output, is_random);
}

// Whether the node may stop before its input has ended. A sort below it has read all of that input by then.
bool may_stop_early(const Plan* plan) {
    const bool stops =
        IsA(plan, Limit) || (IsA(plan, WindowAgg) && reinterpret_cast<const WindowAgg*>(plan)->runCondition != NIL);
    return stops && !IsA(outerPlan(plan), Sort);
}

// Workers read ahead, into rows that stock never gets to.
bool could_fail_past_the_end(Query* query, PlannedStmt* stock) {
    bool stops_early = false;
    pg::visit_plans(stock, [&](Plan** place) { stops_early = stops_early || may_stop_early(*place); });
    return stops_early && has_node(query, [](Node* node) {
               if (!IsA(node, Query) ||
                   (castNode(Query, node)->limitCount == nullptr && !castNode(Query, node)->hasWindowFuncs)) {
                   return false;
               }
               Query rows = *castNode(Query, node);
               rows.limitCount = rows.limitOffset = nullptr;
               return pg::could_raise_error(&rows);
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

}  // namespace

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

bool size_is_a_guess(const Query* query) { return may_have_unknown_size(query) && has_node(query, has_unknown_size); }

SourceTraits SourceTraits::of(Query* query) {
    SourceTraits traits;
    pg::visit_nodes(pg::as_node(query), [&](Node* node) {
        traits.is_sorted = traits.is_sorted || (IsA(node, Query) && castNode(Query, node)->sortClause != NIL);
        return !IsA(node, SubLink);
    });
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
        return IsA(node, SubLink) && pg::could_raise_error(node);
    });
}

bool has_temporary_value(ParamListInfo parameters) {
    for (int i = 0; parameters != nullptr && i < parameters->numParams; ++i) {
        ParamExternData fetched;
        const ParamExternData* parameter = parameters->paramFetch != nullptr
                                               ? parameters->paramFetch(parameters, i + 1, true, &fetched)
                                               : &parameters->params[i];
        if (!OidIsValid(parameter->ptype) || parameter->isnull || get_typlen(parameter->ptype) != -1) {
            continue;
        }
        const auto* value = reinterpret_cast<const varlena*>(DatumGetPointer(parameter->value));
        if (VARATT_IS_EXTERNAL_ONDISK(value) &&
            get_rel_persistence(buffer::toast_table_of(value)) == RELPERSISTENCE_TEMP) {
            return true;
        }
    }
    return false;
}

bool parallel_plan_could_differ(Query* query, PlannedStmt* stock) {
    return could_repeat_random_work(query) || could_fail_past_the_end(query, stock) ||
           could_send_temporary_values(query);
}

}  // namespace braid::write
