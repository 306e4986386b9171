#include "braid/write/apply/index_errors.hpp"

#include "braid/pg/nodes.hpp"
#include "braid/write/apply/key_probe.hpp"

namespace braid::write {
namespace {

// 0 if a rival was there before the load.
uint64 first_rival_line(LineLog* lines, Relation table, const char* constraint, const ItemPointerData& row) {
    const Oid index = get_relname_relid(constraint, RelationGetNamespace(table));
    if (!list_member_oid(RelationGetIndexList(table), index)) {
        return 0;
    }
    // What this opens is left to the abort that follows.
    ItemPointerData place = row;
    TupleTableSlot* own = table_slot_create(table, nullptr);
    table_tuple_fetch_row_version(table, &place, SnapshotAny, own);
    KeyProbe probe(table, index_open(index, AccessShareLock), CreateExecutorState());
    std::optional<uint64> first;
    for (const auto* rival : pg::each<const ItemPointerData*>(probe.rivals_of(own, row, SnapshotSelf))) {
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
