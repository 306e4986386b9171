#pragma once

// The differences between server versions that only backfills meet.

#include "braid/pg/server.hpp"

namespace braid::pg {

inline void run_to_end(QueryDesc* query) {
#if PG_VERSION_NUM >= 180000
    ExecutorRun(query, ForwardScanDirection, 0);
#else
    ExecutorRun(query, ForwardScanDirection, 0, true);
#endif
}

inline void update_heap_row(Relation table, ItemPointer old_version, HeapTuple new_version) {
#if PG_VERSION_NUM >= 160000
    TU_UpdateIndexes indexes = TU_All;
    simple_heap_update(table, old_version, new_version, &indexes);
#else
    simple_heap_update(table, old_version, new_version);
#endif
}

// `number` runs from 1 to pgstat_fetch_stat_numbackends().
inline const PgBackendStatus& backend_status(int number) {
#if PG_VERSION_NUM >= 160000
    return pgstat_get_local_beentry_by_index(number)->backendStatus;
#else
    return pgstat_fetch_stat_local_beentry(number)->backendStatus;
#endif
}

inline void require_right_to_become(Oid role) {
#if PG_VERSION_NUM >= 160000
    check_can_set_role(GetUserId(), role);
#else
    check_is_member_of_role(GetUserId(), role);
#endif
}

}  // namespace braid::pg
