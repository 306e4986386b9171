#pragma once

#include "braid/write/plan/change_recipe.hpp"
#include "braid/write/plan/code_safety.hpp"
#include "braid/write/plan/write_plan.hpp"
#include "braid/write/plan/write_target.hpp"

namespace braid::write {

// The code that a statement brings, by CodePlace.
struct StatementCode {
    CodeUses source;
    CodeUses policies;
    CodeUses after_row;
    CodeUses changes;  // the actions of MERGE and ON CONFLICT on rows that exist
};

// Another write of the same statement, in a CTE or around one.
struct OtherWrite {
    Oid target;
    RowEvents events;
};

// What a statement asks of the write path.
struct WriteRequest {
    WriteTarget target;
    SourceKind source;
    PlannedStmt* parallel_plan;  // null unless the planner has given the source a parallel plan
    bool keeps_stocks_gather;    // its source is stock's own parallel plan
    bool keeps_order_on_disk;
    bool is_copy;
    bool known_large;
    std::optional<ChangeRecipe> change;  // unless it is a plain load
    RowEvents events;
    List* other_writes;  // of OtherWrite
    StatementCode code;
    List* policies;     // the WithCheckOptions of row-level security for new rows, planned
    LeaderWork work;    // that the statement itself leaves to the leader
    Blockers blockers;  // found in the statement itself
};

// The verdict on a request. Unless a blocker forces a fallback, the statement runs as `plan` says.
struct Admission {
    Blockers blockers;
    WritePlan plan;
    WriteTarget target;
    std::span<LeafFacts> leaves;  // in OID order
    CodeGraph* code;
    // As text: the policies that writers check on new rows, and the ChangeRecipe if there is one.
    const char* policies;
    const char* change;
};

// Checks the session, the target and all code that would run. It locks no partition and reserves nothing. Null when the
// request has a parallel source, and the write needs the stock one.
Admission* admit(const WriteRequest& request);

// Whether the server has the shared memory and the locks for this plan in place of a serial one.
bool has_room_for(PlannedStmt* parallel_plan);

// The blockers that come from the state of the session, whatever the statement.
void check_session(RowEvents events, Blockers* blockers);

}  // namespace braid::write
