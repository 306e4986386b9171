#pragma once

#include "braid/pg/unsafe/plan_as_select.hpp"
#include "braid/write/statement/new_table_node.hpp"

namespace braid::write {

// Where the rows of a query will go, as far as that is known before the table exists.
struct FutureTable {
    bool is_temporary;
    bool is_ordinary_heap;
};

// Replaces the plan of `query`, unless it is expected to be small. `call` is for planning it again, and is used up. The
// plan that it had is not changed, since it may be a cached one.
std::optional<NewTableNode::Details> plan_new_table(QueryDesc* query, const pg::PlannerCall& call, FutureTable table);

}  // namespace braid::write
