#pragma once

#include "braid/write/plan/admission.hpp"
#include "braid/write/statement/planned_insert.hpp"

namespace braid::write {

constexpr Blocker kUpsertBlocker{"ON CONFLICT DO UPDATE", "updates rows, which parallel mode forbids",
                                 "Update the existing rows first, then insert with ON CONFLICT DO NOTHING.", false};

// What stands in the way in any query that feeds a load.
void check_query(const PlannedStmt* statement, Blockers* blockers);

// Puts an INSERT's request to admit(). Null when the plan has a parallel source, and the write needs the stock one.
Admission* admit_insert(PlannedStmt* statement, const PlannedInsert& details);

}  // namespace braid::write
