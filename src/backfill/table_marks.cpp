#include "braid/backfill/table_marks.hpp"

#include "braid/pg/catalog.hpp"
#include "braid/pg/nodes.hpp"

namespace braid::backfill {
namespace {

// The snapshot decides about a partition that is being detached concurrently.
List* tables_of(Oid root) {
    return OidIsValid(root) ? pg::with_latest_snapshot([&] { return find_all_inheritors(root, NoLock, nullptr); })
                            : NIL;
}

int64 hash_of_files(const List* tables) {
    uint64 hash = 0;
    for (const Oid table : pg::each<Oid>(tables)) {
        pg::with_cached_row<Form_pg_class>(
            RELOID, table, [&](HeapTuple /*row*/, auto form) { hash = hash_combine64(hash, form->relfilenode); });
    }
    return static_cast<int64>(hash);
}

pg::Value array_of(Oid array_type, std::span<const Datum> values) {
    const Oid type = get_element_type(array_type);
    ArrayBuildState* array = initArrayResult(type, CurrentMemoryContext, false);
    for (const Datum value : values) {
        accumArrayResult(array, value, false, type, CurrentMemoryContext);
    }
    return {array_type, makeArrayResult(array, CurrentMemoryContext)};
}

int64 rows_stored_by_job(const Stream& stream) {
    int64 rows = 0;
    for (const Stream& other : Stream::load_all(stream.job)) {
        for (const Slot& slot : other.target == stream.target ? other.slots : std::span<Slot>()) {
            rows += slot.rows_stored;
        }
    }
    return rows;
}

}  // namespace

bool holds_at_least(Oid table, int64 rows) {
    for (const Oid part : pg::each<Oid>(find_all_inheritors(table, AccessShareLock, nullptr))) {
        const char kind = get_rel_relkind(part);
        if (kind == RELKIND_PARTITIONED_TABLE || rows <= 0) {
            continue;
        }
        if (kind != RELKIND_RELATION) {
            return true;
        }
        Relation leaf = table_open(part, NoLock);
        TupleTableSlot* row = table_slot_create(leaf, nullptr);
        TableScanDesc scan = table_beginscan(leaf, GetActiveSnapshot(), 0, nullptr);
        while (rows > 0 && table_scan_getnextslot(scan, ForwardScanDirection, row)) {
            --rows;
        }
        table_endscan(scan);
        ExecDropSingleTupleTableSlot(row);
        table_close(leaf, NoLock);
    }
    return rows <= 0;
}

TableMarks::TableMarks(const Stream& stream, const Source& source, Oid target)
    : stream_(&stream), source_(&source), source_tables_(tables_of(stream.source)) {
    marks_[kSourceFiles] = hash_of_files(source_tables_);
    marks_[kTargetFiles] = hash_of_files(tables_of(target));
    for (const Source::KeyColumn& column : source.key()) {
        HeapTuple definition = SearchSysCacheAttName(stream.source, column.name);
        marks_[kKeyDefinition] =
            static_cast<int64>(hash_combine64(marks_[kKeyDefinition], HeapTupleHeaderGetRawXmin(definition->t_data)));
        marks_[kKeyTypes] = static_cast<int64>(hash_combine64(marks_[kKeyTypes], column.type));
        ReleaseSysCache(definition);
    }
}

int64 TableMarks::hash_of_last_rows() const {
    return stream_->last_key != NIL
               ? pg::with_latest_snapshot([&] { return source_->hash_of_rows_before(stream_->last_key); })
               : 0;
}

bool TableMarks::check(const Action& action) const {
    const std::span<const Datum> stored = stream_->row.array("table_marks");
    if (stored.size() != kMarks) {
        return SPI_fnumber(stream_->row.columns, "table_marks") > 0;
    }
    const auto has_changed = [&](Mark mark) { return DatumGetInt64(stored[mark]) != marks_[mark]; };
    check_partitions(stream_->row.array("source_tables"));
    if (has_changed(kSourceFiles) && has_changed(kKeyDefinition)) {
        check_key(stored);
    }
    if (has_changed(kTargetFiles)) {
        check_target(action);
    }
    return std::ranges::any_of(std::array{kSourceFiles, kKeyDefinition, kTargetFiles}, has_changed);
}

// One that was dropped has no rows left to miss.
void TableMarks::check_partitions(std::span<const Datum> stored) const {
    for (const Datum table : stored) {
        if (!list_member_oid(source_tables_, DatumGetObjectId(table)) && SearchSysCacheExists1(RELOID, table)) {
            ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                    errmsg("partition %s was detached from source table %s", qualified_name(DatumGetObjectId(table)),
                           source_->name()),
                    errhint("%s", kChangedTableHint));
        }
    }
}

// ALTER COLUMN TYPE leaves no trace of its USING clause. So only a wider integer passes, and only if the rows at the
// stream's end are still the same.
void TableMarks::check_key(std::span<const Datum> stored) const {
    if (DatumGetInt64(stored[kKeyTypes]) == marks_[kKeyTypes] ||
        DatumGetInt64(stored[kLastRows]) != hash_of_last_rows()) {
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("the key of source table %s was rewritten", source_->name()),
                errdetail("The stream's position may no longer part the rows that are done from the others."),
                errhint("%s", kChangedTableHint));
    }
}

// VACUUM FULL and ALTER TABLE give a table new files too, so only a count tells. The rows that are expected are all
// committed before its snapshot is taken. A mirror's may be deleted at any time, so its source is counted too.
void TableMarks::check_target(const Action& action) const {
    const int64 stored = action.may_insert() ? rows_stored_by_job(*stream_) : 0;
    const bool is_whole = pg::with_latest_snapshot([&] {
        if (!stream_->is_mirror) {
            return holds_at_least(action.target(), action.only_inserts() ? stored : std::min<int64>(stored, 1));
        }
        const KeyValue position = stream_->position();
        return position == NIL || holds_at_least(action.target(), source_->count({NIL, position}, {}).rows);
    });
    if (!is_whole) {
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("target table %s was truncated, or has lost a partition", qualified_name(action.target())),
                errdetail("It holds fewer rows than the job has stored in it."), errhint("%s", kChangedTableHint));
    }
}

void TableMarks::save() const {
    std::array<Datum, kMarks> marks{};
    std::ranges::transform(marks_, marks.begin(), [](int64 mark) { return Int64GetDatum(mark); });
    marks[kLastRows] = Int64GetDatum(hash_of_last_rows());
    const std::span<Datum> tables = pg::make_array<Datum>(list_length(source_tables_));
    for (size_t i = 0; i < tables.size(); ++i) {
        tables[i] = ObjectIdGetDatum(list_nth_oid(source_tables_, static_cast<int>(i)));
    }
    update_row(stream_->key(),
               {{"table_marks", array_of(INT8ARRAYOID, marks)}, {"source_tables", array_of(OIDARRAYOID, tables)}});
}

void begin_stream(Stream* stream, const Source& source) {
    // Not the caller's snapshot, which may be older than a mirror's trigger.
    stream->last_key = pg::with_latest_snapshot([&] { return source.last_key(); });
    stream->progress.is_exhausted = stream->last_key == NIL;
    update_row(stream->key(), {{"last_key", stream->last_key},
                               {"exhausted", stream->progress.is_exhausted},
                               {"rows_estimated", source.estimate_rows()}});
    TableMarks(*stream, source, stream->target).save();
}

}  // namespace braid::backfill
