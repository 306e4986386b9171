// The executor's hooks. They choose between an INSERT's two plans, and have every write recorded.

#include "braid/write/statement/executor_hooks.hpp"

#include "braid/pg/nodes.hpp"
#include "braid/pg/unsafe/new_table_receiver.hpp"
#include "braid/write/plan/source_traits.hpp"
#include "braid/write/run/worker_main.hpp"
#include "braid/write/statement/insert_node.hpp"
#include "braid/write/statement/modify_node.hpp"
#include "braid/write/statement/new_table_hooks.hpp"
#include "braid/write/statement/statement_admission.hpp"
#include "braid/write/statement/statement_records.hpp"

namespace braid::write {
namespace {

ExecutorStart_hook_type previous_start = nullptr;
ExecutorRun_hook_type previous_run = nullptr;
ExecutorEnd_hook_type previous_end = nullptr;

bool is_insert(const PlannedStmt* statement) {
    return statement->commandType == CMD_INSERT && IsA(statement->planTree, ModifyTable);
}

std::optional<PlannedWrite> details_of(const PlannedStmt* statement) {
    if (!is_insert(statement) || !InsertNode::Methods::is(outerPlan(statement->planTree))) {
        return std::nullopt;
    }
    return PlannedWrite::from_private(castNode(CustomScan, outerPlan(statement->planTree))->custom_private);
}

// A parallel source gives its rows in another order than stock's, so it runs only when the load will too. Otherwise
// the stock source gets an admission of its own, which asks for less.
std::pair<Admission*, Leader*> try_parallel_statement(QueryDesc* query, PlannedStmt* parallel, int flags) {
    Admission* admission = has_temporary_value(query->params)
                               ? nullptr
                               : admit_insert(parallel, castNode(ModifyTable, parallel->planTree),
                                              details_of(parallel).value_or(PlannedWrite{}));
    if (admission == nullptr || admission->blockers.force_fallback()) {
        return {};
    }
    Leader* leader = nullptr;
    if ((flags & EXEC_FLAG_EXPLAIN_ONLY) == 0 && (leader = Leader::reserve(admission)) == nullptr) {
        return {};
    }
    query->plannedstmt = parallel;
    return {admission, leader};
}

void attach_node(ModifyTableState* write) {
    if (InsertNode* load = InsertNode::below(&write->ps)) {
        load->attach(write);
    } else if (ModifyNode* change = ModifyNode::below(&write->ps)) {
        change->attach(write);
    }
}

// Rows that were written ahead of a caller who stops early would stay written.
void keep_on_stock(PlanState* write) {
    if (InsertNode* load = InsertNode::below(write)) {
        load->details.caller_allows_workers = false;
    } else if (ModifyNode* change = ModifyNode::below(write)) {
        change->details.caller_allows_workers = false;
    }
}

void start_executor(QueryDesc* query, int flags) {
    const bool is_recorded = writes_rows(query->plannedstmt) && (flags & EXEC_FLAG_EXPLAIN_ONLY) == 0;
    const TimestampTz started_at = is_recorded ? GetCurrentTimestamp() : 0;
    const std::optional<PlannedWrite> details = details_of(query->plannedstmt);
    MemoryContext admission_memory = nullptr;
    std::pair<Admission*, Leader*> admitted;
    if (details && details->parallel_statement != nullptr) {
        admission_memory = AllocSetContextCreate(CurrentMemoryContext, "braid admission", ALLOCSET_DEFAULT_SIZES);
        admitted = pg::in_context(admission_memory,
                                  [&] { return try_parallel_statement(query, details->parallel_statement, flags); });
    }

    const std::optional<NewTableNode::Details> new_table = plan_if_it_fills_a_table(query, flags);
    (previous_start != nullptr ? previous_start : standard_ExecutorStart)(query, flags);
    if (new_table) {
        NewTableNode::of(query)->details = *new_table;
    }

    if (writes_rows(query->plannedstmt)) {
        for_each_write(query, attach_node);
    }
    if (details) {
        InsertNode* node = InsertNode::below(query->planstate);
        node->admission = admitted.first;
        node->leader = admitted.second;
    }
    if (admission_memory != nullptr) {
        MemoryContextSetParent(admission_memory, query->estate->es_query_cxt);
    }
    if (is_recorded) {
        note_start_of_write(query, started_at);
    }
}

// Only now is it known where the rows go, and whether the caller stops the statement after some of them.
template <typename... Rest>
void run_executor(QueryDesc* query, ScanDirection direction, uint64 row_limit, Rest... rest) {
    if (row_limit != 0 && query->plannedstmt->hasReturning && IsA(query->planstate, ModifyTableState)) {
        keep_on_stock(query->planstate);
    }
    const bool fills_table = pg::fills_new_table(query->dest);
    if (NewTableNode* node = fills_table ? NewTableNode::of(query) : nullptr) {
        node->receiver = query->dest;
    }
    const TimestampTz started_at = fills_table ? GetCurrentTimestamp() : 0;

    (previous_run != nullptr ? previous_run : standard_ExecutorRun)(query, direction, row_limit, rest...);

    if (fills_table) {
        record_new_table(query, started_at);
    }
}

void end_executor(QueryDesc* query) {
    if (writes_rows(query->plannedstmt)) {
        record_end_of_write(query);
    }
    (previous_end != nullptr ? previous_end : standard_ExecutorEnd)(query);
}

}  // namespace

void install_executor_hooks() {
    InsertNode::Methods::register_methods();
    WorkerNode::Methods::register_methods();
    previous_start = std::exchange(ExecutorStart_hook, start_executor);
    previous_run = std::exchange(ExecutorRun_hook, static_cast<ExecutorRun_hook_type>(run_executor));
    previous_end = std::exchange(ExecutorEnd_hook, end_executor);
}

}  // namespace braid::write
