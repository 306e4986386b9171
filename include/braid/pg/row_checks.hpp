#pragma once

#include "braid/pg/server.hpp"

namespace braid::pg {

// As heap_prepare_insert() decides.
inline bool may_be_toasted(HeapTuple row) { return row->t_len > TOAST_TUPLE_THRESHOLD || HeapTupleHasExternal(row); }

// The steps of ExecInsert() between the BEFORE triggers and the constraints.
inline void complete_and_check_policies(ResultRelInfo* leaf, TupleTableSlot* row, EState* estate) {
    const TupleConstr* constraints = RelationGetDescr(leaf->ri_RelationDesc)->constr;
    row->tts_tableOid = RelationGetRelid(leaf->ri_RelationDesc);
    if (constraints != nullptr && constraints->has_generated_stored) {
        ExecComputeStoredGenerated(leaf, estate, row, CMD_INSERT);
    }
    if (leaf->ri_WithCheckOptions != NIL) {
        ExecWithCheckOptions(WCO_RLS_INSERT_CHECK, leaf, row, estate);
    }
}

}  // namespace braid::pg
