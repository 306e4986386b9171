#pragma once

#include "braid/pg/server.hpp"

namespace braid::pg {

// Whether running an expression or a query could raise an error that depends on the data. In doubt it could. Work that
// stock might never get to may be done ahead of need only if it cannot.
bool could_raise_error(const void* tree);

// The same for a sub-query that the planner has made into an initplan.
bool initplan_could_raise_error(const PlannerInfo* root, const SubPlan* initplan);

}  // namespace braid::pg
