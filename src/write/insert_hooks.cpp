// The start and the end of an INSERT: choosing between its two plans, and recording it for braid.last_write().

#include "braid/pg/nodes.hpp"
#include "braid/write/insert_node.hpp"

namespace braid::write {
namespace {

ExecutorStart_hook_type previous_start = nullptr;
ExecutorRun_hook_type previous_run = nullptr;
ExecutorEnd_hook_type previous_end = nullptr;

bool is_insert(const PlannedStmt* statement) {
    return statement->commandType == CMD_INSERT && IsA(statement->planTree, ModifyTable);
}

std::optional<InsertPlan> insert_plan_of(const PlannedStmt* statement) {
    if (!is_insert(statement) || !InsertNode::Methods::is(outerPlan(statement->planTree))) {
        return std::nullopt;
    }
    return InsertPlan::from_private(castNode(CustomScan, outerPlan(statement->planTree))->custom_private);
}

// Parameters are sent to workers as they are, and a PL/pgSQL variable can point into a temporary table.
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

// A parallel source gives its rows in another order than stock's, so it runs only when the load will too. Otherwise
// the stock source gets an admission of its own, which asks for less.
Admission* choose_statement(QueryDesc* query, PlannedStmt* parallel, int flags) {
    if (has_temporary_value(query->params)) {
        return nullptr;
    }
    const bool will_run = (flags & EXEC_FLAG_EXPLAIN_ONLY) == 0;
    Admission* admission = Admission::decide(parallel, insert_plan_of(parallel).value_or(InsertPlan{}), will_run);
    if (admission == nullptr || admission->blockers.force_fallback()) {
        return nullptr;
    }
    query->plannedstmt = parallel;
    return admission;
}

void start_executor(QueryDesc* query, int flags) {
    const std::optional<InsertPlan> plan = insert_plan_of(query->plannedstmt);
    MemoryContext admission_memory = nullptr;
    Admission* admission = nullptr;
    if (plan && plan->parallel_statement != nullptr) {
        admission_memory = AllocSetContextCreate(CurrentMemoryContext, "braid admission", ALLOCSET_DEFAULT_SIZES);
        admission =
            pg::in_context(admission_memory, [&] { return choose_statement(query, plan->parallel_statement, flags); });
    }

    (previous_start != nullptr ? previous_start : standard_ExecutorStart)(query, flags);

    if (plan) {
        InsertNode* node = InsertNode::Methods::state_of(outerPlanState(query->planstate));
        node->parent = castNode(ModifyTableState, query->planstate);
        node->admission = admission;
    }
    if (admission_memory != nullptr) {
        MemoryContextSetParent(admission_memory, query->estate->es_query_cxt);
    }
}

// Only now is it known where the rows of RETURNING go, and whether the caller stops the statement after some of them.
template <typename... Rest>
void run_executor(QueryDesc* query, ScanDirection direction, uint64 row_limit, Rest... rest) {
    if (query->plannedstmt->hasReturning && is_insert(query->plannedstmt) &&
        InsertNode::Methods::is(outerPlan(query->plannedstmt->planTree))) {
        InsertNode* node = InsertNode::Methods::state_of(outerPlanState(query->planstate));
        node->receiver = query->dest;
        node->plan.caller_allows_workers = node->plan.caller_allows_workers && row_limit == 0;
    }
    (previous_run != nullptr ? previous_run : standard_ExecutorRun)(query, direction, row_limit, rest...);
}

// The parser turns the SELECT of an INSERT, or its list of several rows, into an entry of the range table.
bool has_row_source(const PlannedStmt* statement) {
    for (const RangeTblEntry* entry : pg::each<const RangeTblEntry*>(statement->rtable)) {
        if (entry->rtekind == RTE_VALUES ||
            (entry->rtekind == RTE_SUBQUERY && strcmp(entry->eref->aliasname, "*SELECT*") == 0)) {
            return true;
        }
    }
    return false;
}

void record_insert(const QueryDesc* query) {
    const uint64 rows = query->estate->es_processed;
    if (InsertNode::Methods::is(outerPlan(query->plannedstmt->planTree))) {
        remember_last_write(rows, &InsertNode::Methods::state_of(outerPlanState(query->planstate))->report);
    } else if (has_row_source(query->plannedstmt)) {
        remember_last_write(rows, nullptr);
    }
}

void record_merge(const QueryDesc* query) {
    Report report;
    report.fallback_reasons =
        pg::list_of({"MERGE may update or delete rows, which parallel mode forbids. "
                     "Insert the new rows with INSERT ... SELECT."});
    remember_last_write(query->estate->es_processed, &report);
}

void end_executor(QueryDesc* query) {
    const bool is_merge = query->plannedstmt->commandType == CMD_MERGE;
    if ((is_merge || is_insert(query->plannedstmt)) && query->plannedstmt->canSetTag &&
        (query->estate->es_top_eflags & EXEC_FLAG_EXPLAIN_ONLY) == 0) {
        pg::in_context(query->estate->es_query_cxt, [&] { (is_merge ? record_merge : record_insert)(query); });
    }
    (previous_end != nullptr ? previous_end : standard_ExecutorEnd)(query);
}

}  // namespace

void install_insert_executor() {
    InsertNode::Methods::register_methods();
    Crew::register_worker_node();
    previous_start = std::exchange(ExecutorStart_hook, start_executor);
    previous_run = std::exchange(ExecutorRun_hook, static_cast<ExecutorRun_hook_type>(run_executor));
    previous_end = std::exchange(ExecutorEnd_hook, end_executor);
}

}  // namespace braid::write
