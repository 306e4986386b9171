#pragma once

#include "braid/pg/server.hpp"

namespace braid::pg {

// For a row that is about to fail, so that the message is the server's own. What this opens is never closed.
inline ResultRelInfo* route_as_the_server_does(ResultRelInfo* target, TupleTableSlot* row, EState* estate) {
    ModifyTableState* statement = makeNode(ModifyTableState);
    statement->ps.state = estate;
    statement->operation = CMD_INSERT;
    statement->mt_nrels = 1;
    statement->resultRelInfo = target;
    statement->rootResultRelInfo = target;
    return ExecFindPartition(statement, target, ExecSetupPartitionTupleRouting(estate, target->ri_RelationDesc), row,
                             estate);
}

}  // namespace braid::pg
