#pragma once

#include "braid/write/statement/new_table_node.hpp"

namespace braid::write {

// Before the executor starts a query. If that fills a new table and may be large, this gives it a plan with a
// NewTableNode at the top, and returns what the node needs.
std::optional<NewTableNode::Details> plan_if_it_fills_a_table(QueryDesc* query, int flags);

void install_new_table_hooks();

}  // namespace braid::write
