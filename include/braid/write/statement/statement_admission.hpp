#pragma once

#include "braid/write/statement/planned_write.hpp"

namespace braid::write {

// What stands in the way in any query that feeds a write.
void check_query(const PlannedStmt* statement, Blockers* blockers);

// Puts the request of an INSERT without ON CONFLICT to admit(). Null when the plan has a parallel source, and the write
// needs the stock one.
Admission* admit_insert(PlannedStmt* statement, const ModifyTable* insert, const PlannedWrite& details);

// The same for any other write, with its stock source or else with a partial one.
Admission* admit_change(ModifyTableState* write, const PlannedWrite& details, PlannedStmt* partial_plan = nullptr);

// A change of an inheritance tree other than a partitioned table falls back.
Blocker inheritance_blocker(Oid parent);

}  // namespace braid::write
