#pragma once

#include "braid/pg/unsafe/plan_as_select.hpp"
#include "braid/write/plan/admission.hpp"

namespace braid::write {

struct ParallelSource {
    PlannedStmt* statement;
    bool is_partial;  // ModifyTable's child is then a Gather over the partial plan
};

// Plans an INSERT again, with the parallel paths that its source would get as a SELECT if its proved functions were
// labelled PARALLEL SAFE. Returns nothing when that
// changes nothing. The query is used up.
std::optional<ParallelSource> plan_parallel_source(const pg::PlannerCall& call, const StatementCode& code,
                                                   PlannedStmt* stock);

// The same for the query of a new table. A partial plan has its Gather at the top.
std::optional<ParallelSource> plan_parallel_query(const pg::PlannerCall& call, const CodeUses& code,
                                                  const PlannedStmt* stock, bool may_be_partial);

// The same for an UPDATE, DELETE or MERGE. Null unless its ModifyTable gets a partial source, with the columns of
// `stock`'s and from no other tables.
PlannedStmt* plan_partial_change(const pg::PlannerCall& call, const StatementCode& code, PlannedStmt* stock);

void install_parallel_source_hooks();

}  // namespace braid::write
