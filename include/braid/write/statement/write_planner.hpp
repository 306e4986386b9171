#pragma once

#include "braid/write/statement/planned_write.hpp"

namespace braid::write {

// Puts pg_braid's node between a ModifyTable and its source.
void put_node_under(ModifyTable* write, const PlannedWrite& details);

// Plans a statement without that.
PlannedStmt* plan_as_usual(Query* query, const char* text, int options, ParamListInfo parameters);

void install_write_planner();

}  // namespace braid::write
