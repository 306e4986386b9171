#pragma once

// The differences between server versions that concern changing rows.

#include "braid/pg/server.hpp"

namespace braid::pg {

// Which indexes need an entry for a row's new version.
enum class NewEntries : uint8_t { None, Summarizing, All };

inline TM_Result update_in_table(Relation table, ItemPointer place, TupleTableSlot* row, const EState* estate,
                                 TM_FailureData* failure, NewEntries* entries) {
    LockTupleMode mode = LockTupleExclusive;
#if PG_VERSION_NUM >= 160000
    TU_UpdateIndexes needed = TU_None;
#else
    bool needed = false;
#endif
    const TM_Result result = table_tuple_update(table, place, row, estate->es_output_cid, estate->es_snapshot,
                                                InvalidSnapshot, true, failure, &mode, &needed);
#if PG_VERSION_NUM >= 160000
    *entries = needed == TU_All ? NewEntries::All : needed == TU_None ? NewEntries::None : NewEntries::Summarizing;
#else
    *entries = needed ? NewEntries::All : NewEntries::None;
#endif
    return result;
}

// Returns the indexes whose constraint must be checked again later.
inline List* index_new_version(ResultRelInfo* table, TupleTableSlot* row, EState* estate,
                               [[maybe_unused]] NewEntries entries) {
#if PG_VERSION_NUM >= 160000
    return ExecInsertIndexTuples(table, row, estate, true, false, nullptr, NIL, entries == NewEntries::Summarizing);
#else
    return ExecInsertIndexTuples(table, row, estate, true, false, nullptr, NIL);
#endif
}

// On 15 a table has one list of generated columns, which index_new_version() would fill as an update needs it.
inline void prepare_generated_columns_for_inserts([[maybe_unused]] ResultRelInfo* table,
                                                  [[maybe_unused]] EState* estate) {
#if PG_VERSION_NUM >= 150002 && PG_VERSION_NUM < 160000
    ExecInitStoredGenerated(table, estate, CMD_INSERT);
#endif
}

// On 15 the executor's state has a list of the tables with such columns, which may lie in any one's memory. Only
// updates read it.
inline void forget_generated_columns([[maybe_unused]] EState* estate) {
#if PG_VERSION_NUM >= 150002 && PG_VERSION_NUM < 160000
    estate->es_resultrelinfo_extra = NIL;
#endif
}

// These two are given the old row, so they neither lock it nor recheck it. They return false if the row is skipped.
inline bool fire_before_update(EState* estate, ResultRelInfo* table, HeapTuple old_row, TupleTableSlot* new_row) {
#if PG_VERSION_NUM >= 180000
    return ExecBRUpdateTriggers(estate, nullptr, table, nullptr, old_row, new_row, nullptr, nullptr, false);
#elif PG_VERSION_NUM >= 160000
    return ExecBRUpdateTriggers(estate, nullptr, table, nullptr, old_row, new_row, nullptr, nullptr);
#else
    return ExecBRUpdateTriggers(estate, nullptr, table, nullptr, old_row, new_row, nullptr);
#endif
}

inline bool fire_before_delete(EState* estate, ResultRelInfo* table, HeapTuple old_row) {
#if PG_VERSION_NUM >= 180000
    return ExecBRDeleteTriggers(estate, nullptr, table, nullptr, old_row, nullptr, nullptr, nullptr, false);
#elif PG_VERSION_NUM >= 160000
    return ExecBRDeleteTriggers(estate, nullptr, table, nullptr, old_row, nullptr, nullptr, nullptr);
#else
    return ExecBRDeleteTriggers(estate, nullptr, table, nullptr, old_row, nullptr);
#endif
}

enum class MergeCase : uint8_t { Matched, OnlyInSource, OnlyInTarget };

inline MergeCase case_of(const MergeAction* action) {
#if PG_VERSION_NUM >= 170000
    return action->matchKind == MERGE_WHEN_MATCHED                 ? MergeCase::Matched
           : action->matchKind == MERGE_WHEN_NOT_MATCHED_BY_TARGET ? MergeCase::OnlyInSource
                                                                   : MergeCase::OnlyInTarget;
#else
    return action->matched ? MergeCase::Matched : MergeCase::OnlyInSource;
#endif
}

// Of MergeActionState.
inline List* actions_for_source_rows(const ModifyTableState* merge) {
#if PG_VERSION_NUM >= 170000
    return merge->resultRelInfo->ri_MergeActions[MERGE_WHEN_NOT_MATCHED_BY_TARGET];
#else
    return merge->resultRelInfo->ri_notMatchedMergeAction;
#endif
}

// What tells MergeCase::Matched from MergeCase::OnlyInTarget, for the first result relation.
inline List* merge_join_condition([[maybe_unused]] const ModifyTable* merge) {
#if PG_VERSION_NUM >= 170000
    return merge->mergeJoinConditions != NIL ? static_cast<List*>(linitial(merge->mergeJoinConditions)) : NIL;
#else
    return NIL;
#endif
}

// For merge_action() in RETURNING.
inline void set_merge_action([[maybe_unused]] ModifyTableState* merge, [[maybe_unused]] MergeActionState* action) {
#if PG_VERSION_NUM >= 170000
    merge->mt_merge_action = action;
#endif
}

constexpr bool kReturningSeesOldRow = PG_VERSION_NUM >= 180000;

// The row of RETURNING. A row that does not exist is null, and the caller has set the source's row.
inline TupleTableSlot* project_returning(ResultRelInfo* table, TupleTableSlot* old_row, TupleTableSlot* new_row,
                                         [[maybe_unused]] EState* estate) {
    ProjectionInfo* projection = table->ri_projectReturning;
    ResetExprContext(projection->pi_exprContext);
    projection->pi_exprContext->ecxt_scantuple = new_row != nullptr ? new_row : old_row;
#if PG_VERSION_NUM >= 180000
    projection->pi_exprContext->ecxt_oldtuple = old_row != nullptr ? old_row : ExecGetAllNullSlot(estate, table);
    projection->pi_exprContext->ecxt_newtuple = new_row != nullptr ? new_row : ExecGetAllNullSlot(estate, table);
    projection->pi_state.flags = (projection->pi_state.flags & ~(EEO_FLAG_OLD_IS_NULL | EEO_FLAG_NEW_IS_NULL)) |
                                 (old_row == nullptr ? EEO_FLAG_OLD_IS_NULL : 0) |
                                 (new_row == nullptr ? EEO_FLAG_NEW_IS_NULL : 0);
#endif
    return ExecProject(projection);
}

// A table's counters that take part in the transaction, and then those of updates that do not.
inline auto row_counters(PgStat_TableStatus* table) {
    PgStat_TableXactStatus* own = table->trans;
    return std::array {
        &own->tuples_inserted, &own->tuples_updated, &own->tuples_deleted,
#if PG_VERSION_NUM >= 160000
            &table->counts.tuples_hot_updated, &table->counts.tuples_newpage_updated
#else
            &table->t_counts.t_tuples_hot_updated
#endif
    };
}

}  // namespace braid::pg
