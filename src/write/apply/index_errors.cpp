#include "braid/write/apply/index_errors.hpp"

#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"

namespace braid::write {
namespace {

struct Key {
    std::array<Datum, INDEX_MAX_KEYS> values;
    std::array<bool, INDEX_MAX_KEYS> nulls;

    Key(IndexInfo* info, TupleTableSlot* row, EState* estate) {
        GetPerTupleExprContext(estate)->ecxt_scantuple = row;
        FormIndexDatum(info, row, estate, values.data(), nulls.data());
    }
};

// The rows that the index holds against `row`. This follows check_exclusion_or_unique_constraint(), which does not say
// which row it found. It leaves what it opens to the abort that follows.
List* find_rivals(Relation table, Relation index, ItemPointerData row) {
    IndexInfo* info = BuildIndexInfo(index);
    const bool excludes = info->ii_ExclusionOps != nullptr;
    if (!excludes) {
        BuildSpeculativeIndexInfo(index, info);
    }
    const Oid* tests = excludes ? info->ii_ExclusionProcs : info->ii_UniqueProcs;
    const uint16* strategies = excludes ? info->ii_ExclusionStrats : info->ii_UniqueStrats;
    const int columns = info->ii_NumIndexKeyAttrs;

    EState* estate = CreateExecutorState();
    TupleTableSlot* own = table_slot_create(table, nullptr);
    table_tuple_fetch_row_version(table, &row, SnapshotAny, own);
    const Key key(info, own, estate);
    std::array<ScanKeyData, INDEX_MAX_KEYS> search;
    for (int i = 0; i < columns; ++i) {
        ScanKeyEntryInitialize(&search[i], key.nulls[i] ? SK_ISNULL | SK_SEARCHNULL : 0, i + 1, strategies[i],
                               InvalidOid, index->rd_indcollation[i], tests[i], key.values[i]);
    }
    IndexScanDesc scan = pg::begin_index_scan(table, index, SnapshotSelf, columns);
    index_rescan(scan, search.data(), columns, nullptr, 0);

    List* rivals = NIL;
    for (TupleTableSlot* other = table_slot_create(table, nullptr);
         index_getnext_slot(scan, ForwardScanDirection, other);) {
        const Key other_key(info, other, estate);
        bool conflicts = !ItemPointerEquals(&other->tts_tid, &row);
        for (int i = 0; conflicts && scan->xs_recheck && i < columns; ++i) {
            conflicts = !other_key.nulls[i] && DatumGetBool(OidFunctionCall2Coll(tests[i], index->rd_indcollation[i],
                                                                                 other_key.values[i], key.values[i]));
        }
        if (conflicts) {
            rivals = lappend(rivals, pg::make<ItemPointerData>(other->tts_tid));
        }
    }
    return rivals;
}

// 0 if a rival was there before the load.
uint64 first_rival_line(LineLog* lines, Relation table, const char* constraint, const ItemPointerData& row) {
    const Oid index = get_relname_relid(constraint, RelationGetNamespace(table));
    if (!list_member_oid(RelationGetIndexList(table), index)) {
        return 0;
    }
    std::optional<uint64> first;
    for (const auto* rival :
         pg::each<const ItemPointerData*>(find_rivals(table, index_open(index, AccessShareLock), row))) {
        const uint64 line = lines->line_of(RelationGetRelid(table), *rival);
        first = std::min(line, first.value_or(line));
    }
    return first.value_or(0);
}

}  // namespace

// An index holds no lock when it reports a conflict, so it can be searched before the abort.
void raise_under_right_line(LineLog* lines, Relation table, const ItemPointerData& row) {
    const int sqlstate = geterrcode();
    const bool is_conflict = sqlstate == ERRCODE_UNIQUE_VIOLATION || sqlstate == ERRCODE_EXCLUSION_VIOLATION;
    if (!is_conflict && (sqlstate != ERRCODE_PROGRAM_LIMIT_EXCEEDED || blamed_line != 0)) {
        PG_RE_THROW();
    }
    ErrorData* error = CopyErrorData();
    FlushErrorState();
    const uint64 named = blamed_line;
    uint64 line = named != 0 ? named : lines->line_of(RelationGetRelid(table), row);
    if (is_conflict && line != 0 && error->constraint_name != nullptr) {
        line = std::max(line, first_rival_line(lines, table, error->constraint_name, row));
    }
    if (line == named) {
        ReThrowError(error);
    }
    blame_line(line);
    error->context = nullptr;  // the callbacks write it anew
    ThrowErrorData(error);
    pg_unreachable();
}

}  // namespace braid::write
