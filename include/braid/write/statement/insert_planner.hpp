#pragma once

#include "braid/write/statement/planned_insert.hpp"

namespace braid::write {

// Puts a BraidInsert between the statement's ModifyTable and its source.
void put_node_under_modify_table(PlannedStmt* statement, const PlannedInsert& details);

void install_insert_planner();

}  // namespace braid::write
