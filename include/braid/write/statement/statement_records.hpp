#pragma once

#include "braid/write/plan/admission.hpp"
#include "braid/write/plan/blockers.hpp"
#include "braid/write/report/bulk_writes.hpp"
#include "braid/write/report/write_report.hpp"

namespace braid::write {

inline bool writes_rows(const PlannedStmt* statement) {
    return statement->commandType != CMD_SELECT || statement->hasModifyingCTE;
}

// Calls `use` on each of the statement's ModifyTable nodes, those of its CTEs first.
template <typename Use>
void for_each_write(const QueryDesc* query, Use use) {
    for (int i = list_length(query->estate->es_auxmodifytables) - 1; i >= 0; --i) {
        auto* node = list_nth_node(ModifyTableState, query->estate->es_auxmodifytables, i);
        if (&node->ps != query->planstate) {
            use(node);
        }
    }
    if (IsA(query->planstate, ModifyTableState)) {
        use(castNode(ModifyTableState, query->planstate));
    }
}

// For a bulk write that is blocked. A statement that is an INSERT says so at once, whatever braid.fallback_scope is.
void report_fallback(const ModifyTableState* write, const Admission& admission, WriteReport* report);

// After the executor has started a statement that writes rows, and before it ends it.
void note_start_of_write(QueryDesc* query, TimestampTz started_at);
void record_end_of_write(QueryDesc* query);

// After the executor has run the query of a CREATE TABLE AS or a REFRESH.
void record_new_table(const QueryDesc* query, TimestampTz started_at);

}  // namespace braid::write
