#include "braid/pg/unsafe/index_internals.hpp"

#include "braid/pg/compat.hpp"
#include "braid/pg/unsafe/shared_session.hpp"

namespace braid::pg {

void fill_new_index_file(Relation table, Relation index, IndexedRows rows) {
    Assert(has_new_file(index) && CheckRelationLockedByMe(index, AccessExclusiveLock, false));
    IndexInfo* info = BuildIndexInfo(index);
    if (rows == IndexedRows::None) {
        info->ii_Predicate = lappend(NIL, makeBoolConst(false, false));
    } else if (can_build_in_parallel(index)) {
        info->ii_ParallelWorkers = plan_create_index_workers(RelationGetRelid(table), RelationGetRelid(index));
    }
    SharedSession session;
    session.begin();
    index->rd_indam->ambuild(table, index, info);
    session.end();
    if (index->rd_rel->relpersistence == RELPERSISTENCE_UNLOGGED) {
        create_empty_init_fork(index);
    }
}

}  // namespace braid::pg
