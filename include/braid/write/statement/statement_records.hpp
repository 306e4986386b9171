#pragma once

#include "braid/write/plan/blockers.hpp"
#include "braid/write/report/bulk_writes.hpp"

namespace braid::write {

inline bool writes_rows(const PlannedStmt* statement) {
    return statement->commandType != CMD_SELECT || statement->hasModifyingCTE;
}

// After the executor has started a statement that writes rows, and before it ends it.
void note_start_of_write(QueryDesc* query, TimestampTz started_at);
void record_end_of_write(QueryDesc* query);

// After the executor has run the query of a CREATE TABLE AS or a REFRESH.
void record_new_table(const QueryDesc* query, TimestampTz started_at);

// Why pg_braid leaves a command other than INSERT and COPY to stock.
Blocker blocker_of(Command command);

}  // namespace braid::write
