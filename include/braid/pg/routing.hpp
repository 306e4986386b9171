#pragma once

#include "braid/pg/server.hpp"

namespace braid::pg {

// Those right below it, which takes no look at the catalogs.
inline size_t count_partitions(Relation table) {
    return table->rd_rel->relkind == RELKIND_PARTITIONED_TABLE ? RelationGetPartitionDesc(table, true)->nparts : 0;
}

// Calls `use(ResultRelInfo*)` with the leaf for a row, or raises the server's own error if it has none. This sets up
// the server's routing anew, so it is for rows that are about to fail.
template <typename Use>
void route_as_the_server_does(ResultRelInfo* target, TupleTableSlot* row, EState* estate, Use use) {
    ModifyTableState* statement = makeNode(ModifyTableState);
    statement->ps.state = estate;
    statement->operation = CMD_INSERT;
    statement->mt_nrels = 1;
    statement->resultRelInfo = target;
    statement->rootResultRelInfo = target;
    List* routed_before = std::exchange(estate->es_tuple_routing_result_relations, NIL);
    PartitionTupleRouting* routing = ExecSetupPartitionTupleRouting(estate, target->ri_RelationDesc);
    use(ExecFindPartition(statement, target, routing, row, estate));
    ExecCleanupTupleRouting(statement, routing);
    estate->es_tuple_routing_result_relations = routed_before;
}

}  // namespace braid::pg
