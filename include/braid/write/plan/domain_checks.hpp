#pragma once

// The planner keeps every conversion to a domain in the leader, without looking at its constraints. One column of a
// domain would so cost a load its partial source, although the constraints have been proved.

#include "braid/pg/server.hpp"

namespace braid::write {

// Takes the conversions to a domain off an INSERT's expanded target list. Returns one entry for each column: its
// CoerceToDomain, or null.
List* take_domain_checks(Query* query);

// Makes them again in a Result above the planned source, which for a partial source is below its Gather.
void put_back_domain_checks(PlannedStmt* statement, const List* checks, bool is_partial);

}  // namespace braid::write
