#include "braid/pg/unsafe/index_internals.hpp"

#include "braid/pg/compat.hpp"

namespace braid::pg {

void fill_new_index_file(Relation table, Relation index, IndexedRows rows) {
    Assert(IsParallelWorker() || (has_new_file(index) && CheckRelationLockedByMe(index, AccessExclusiveLock, false)));
    IndexInfo* info = BuildIndexInfo(index);
    if (rows == IndexedRows::None) {
        info->ii_Predicate = lappend(NIL, makeBoolConst(false, false));
    } else if (can_build_in_parallel(index) && !IsInParallelMode()) {
        info->ii_ParallelWorkers = plan_create_index_workers(RelationGetRelid(table), RelationGetRelid(index));
    }
    index->rd_indam->ambuild(table, index, info);
    if (index->rd_rel->relpersistence == RELPERSISTENCE_UNLOGGED) {
        create_empty_init_fork(index);
    }
}

}  // namespace braid::pg
