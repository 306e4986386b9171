#pragma once

// Uses of the executor's state that the server itself does not make.

#include "braid/pg/compat.hpp"

namespace braid::pg {

// An executor state with the statement's tables, privileges and snapshot, and none of its plan. It serves for
// expressions, constraints and their error reports, and for ExecInitParallelPlan().
inline EState* make_bare_estate(const EState* statement) {
    EState* estate = CreateExecutorState();
    share_range_table(estate, statement);
    estate->es_plannedstmt = makeNode(PlannedStmt);
    estate->es_snapshot = statement->es_snapshot;
    estate->es_sourceText = statement->es_sourceText;
    return estate;
}

// The executor prepares a table's constraints and index expressions on first use, in es_query_cxt. While `body` runs
// they go into `memory`, so that they can be freed with the table. After an error the state is not used again.
template <typename Body>
void with_query_memory(EState* estate, MemoryContext memory, Body body) {
    MemoryContext statement_memory = std::exchange(estate->es_query_cxt, memory);
    body();
    estate->es_query_cxt = statement_memory;
}

// Starts a second plan of a statement whose privileges have been checked, so that no audit hook hears of it twice.
inline void start_executor_unaudited(QueryDesc* query, int flags) {
    const ExecutorCheckPerms_hook_type audit = std::exchange(ExecutorCheckPerms_hook, nullptr);
    PG_TRY();
    { standard_ExecutorStart(query, flags | EXEC_FLAG_SKIP_TRIGGERS); }
    PG_FINALLY();
    { ExecutorCheckPerms_hook = audit; }
    PG_END_TRY();
}

// Only the server's COPY uses this field, and it never shares a table's state with a ModifyTable.
inline void set_own_state(ResultRelInfo* leaf, void* state) {
    leaf->ri_CopyMultiInsertBuffer = static_cast<CopyMultiInsertBuffer*>(state);
}

template <typename State>
State* own_state_of(const ResultRelInfo* leaf) {
    return reinterpret_cast<State*>(leaf->ri_CopyMultiInsertBuffer);
}

// TriggerEnabled() reads this field for each row. The trigger must be from a ResultRelInfo, which has its own copy.
inline void set_trigger_firing(Trigger* statements_copy, char firing) { statements_copy->tgenabled = firing; }

}  // namespace braid::pg
