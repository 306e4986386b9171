#include "braid/backfill/follower.hpp"

#include "braid/backfill/mirror.hpp"
#include "braid/backfill/source.hpp"
#include "braid/backfill/stream_settings.hpp"
#include "braid/backfill/table_marks.hpp"
#include "braid/pg/bound_search.hpp"
#include "braid/pg/catalog.hpp"
#include "braid/pg/nodes.hpp"

namespace braid::backfill {
namespace {

using Values = std::span<NullableDatum>;

Expr* in_type_of(const FormData_pg_attribute* from, const FormData_pg_attribute* to) {
    Node* value = pg::as_node(makeVar(1, from->attnum, from->atttypid, from->atttypmod, from->attcollation, 0));
    int32 modifier = to->atttypmod;
    const Oid type = getBaseTypeAndTypmod(to->atttypid, &modifier);
    Node* cast = coerce_to_target_type(nullptr, value, from->atttypid, type, modifier, COERCION_ASSIGNMENT,
                                       COERCE_IMPLICIT_CAST, -1);
    if (cast == nullptr) {
        ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
                errmsg("column \"%s\" cannot be cast to its type in the mirror", NameStr(from->attname)));
    }
    assign_expr_collations(nullptr, cast);
    return reinterpret_cast<Expr*>(cast);
}

Values values_of(TupleTableSlot* row, const List* columns) {
    const Values values = pg::make_array<NullableDatum>(list_length(columns));
    for (size_t i = 0; i < values.size(); ++i) {
        const int position =
            SPI_fnumber(row->tts_tupleDescriptor, static_cast<char*>(list_nth(columns, static_cast<int>(i))));
        const FormData_pg_attribute* column = TupleDescAttr(row->tts_tupleDescriptor, position - 1);
        const Datum value = slot_getattr(row, position, &values[i].isnull);
        if (!values[i].isnull) {
            values[i].value = column->attlen == -1 ? PointerGetDatum(PG_DETOAST_DATUM_COPY(value))
                                                   : datumCopy(value, column->attbyval, column->attlen);
        }
    }
    return values;
}

// Returns what the deleted row had in the `kept` columns.
Values delete_match(Relation leaf, Relation index, std::span<ScanKeyData> keys, CommandId written_by,
                    const List* kept) {
    Values values;
    TupleTableSlot* found = table_slot_create(leaf, nullptr);
    IndexScanDesc scan = pg::begin_index_scan(leaf, index, SnapshotSelf, static_cast<int>(keys.size()));
    index_rescan(scan, keys.data(), static_cast<int>(keys.size()), nullptr, 0);
    if (index_getnext_slot(scan, ForwardScanDirection, found)) {
        HeapTupleHeader header = ExecFetchSlotHeapTuple(found, false, nullptr)->t_data;
        if (!TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(header)) ||
            HeapTupleHeaderGetCmin(header) <= written_by) {
            values = values_of(found, kept);
            simple_table_tuple_delete(leaf, &found->tts_tid, GetLatestSnapshot());
        }
    }
    index_endscan(scan);
    ExecDropSingleTupleTableSlot(found);
    return values;
}

// A condition on the target's rows, whose columns may have other types. Null if the partition takes every row.
const char* bound_in_own_types(Relation partition) {
    Node* bound = pg::as_node(get_partition_qual_relid(RelationGetRelid(partition)));
    if (bound == nullptr) {
        return nullptr;
    }
    List* columns = NIL;
    for (const Var* column : pg::each<Var*>(pull_var_clause(bound, 0))) {
        const char* name = quote_identifier(get_attname(RelationGetRelid(partition), column->varattno, false));
        char* cast = psprintf("%s::%s AS %s", name,
                              format_type_extended(column->vartype, column->vartypmod,
                                                   FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY),
                              name);
        columns = pg::has_string(columns, cast) ? columns : lappend(columns, cast);
    }
    return with_exact_text([&] {
        return psprintf(
            "(SELECT %s FROM (SELECT %s) own)",
            deparse_expression(bound, deparse_context_for("own", RelationGetRelid(partition)), false, false),
            pg::join(columns, ", "));
    });
}

SPIPlanPtr prepare_insert(MemoryContext memory, Oid table, const List* columns, std::span<Oid> types) {
    List* parameters = NIL;
    for (int number = 1; number <= list_length(columns); ++number) {
        parameters = lappend(parameters, psprintf("$%d", number));
    }
    const char* sql = psprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE VALUES (%s)", qualified_name(table),
                               column_list(columns), pg::join(parameters, ", "));
    return pg::prepare_for(memory, sql, types.first(list_length(columns)));
}

// As the check of a foreign key does, it leaves AFTER triggers to the application's statement.
void run_on_latest(SPIPlanPtr plan, Datum* values, const char* nulls) {
    SPI_execute_snapshot(plan, values, nulls, GetLatestSnapshot(), InvalidSnapshot, false, false, 0);
}

}  // namespace

Follower::Follower(Relation table, const Stream& stream, List* identity)
    : stream_{}, identity_(pg::copy_strings(identity)), evaluation_(CreateStandaloneExprContext()) {
    Relation target = table_open(stream.target, NoLock);
    TupleDesc from = RelationGetDescr(table);
    TupleDesc to = RelationGetDescr(target);
    owner_ = target->rd_rel->relowner;
    stream_.source = stream.source;
    stream_.target = stream.target;
    stream_.is_mirror = true;
    stream_.search_path = pstrdup(stream.search_path);

    List* names = NIL;
    const std::span<Oid> types = pg::make_array<Oid>(to->natts);
    bool computes_values = false;
    for (int i = 0; i < to->natts; ++i) {
        const FormData_pg_attribute* column = TupleDescAttr(to, i);
        if (column->attisdropped || column->attgenerated != '\0') {
            continue;
        }
        const AttrNumber position = get_attnum(RelationGetRelid(table), NameStr(column->attname));
        computes_values = computes_values || position <= 0 || SPI_gettypeid(from, position) != column->atttypid;
        has_every_value_ = has_every_value_ &&
                           (position > 0 || !column->attnotnull || column->atthasdef || column->attidentity != '\0');
        if (position > 0) {
            types[list_length(names)] = SPI_gettypeid(from, position);
            names = lappend(names, pstrdup(NameStr(column->attname)));
            positions_ = lappend_int(positions_, position);
        } else {
            own_columns_ = lappend(own_columns_, pstrdup(NameStr(column->attname)));
        }
    }
    for (char* name : pg::each<char*>(own_columns_)) {
        types[list_length(names)] = get_atttype(stream.target, get_attnum(stream.target, name));
        names = lappend(names, name);
    }
    stream_.settings = computes_values ? pg::copy_strings(stream.settings) : NIL;

    pg::scan_catalog<Form_pg_constraint>(
        ConstraintRelationId, ConstraintRelidTypidNameIndexId, Anum_pg_constraint_conrelid, stream.target,
        [&](HeapTuple /*row*/, Form_pg_constraint constraint, TupleDesc /*columns*/) {
            if (constraint->condeferrable) {
                deferrable_ = lappend(deferrable_, makeRangeVar(get_namespace_name(constraint->connamespace),
                                                                pstrdup(NameStr(constraint->conname)), -1));
            }
        });

    MemoryContext memory = CurrentMemoryContext;
    as_owner([&] {
        for (const char* name : pg::each<const char*>(identity_)) {
            Expr* value = in_type_of(TupleDescAttr(from, SPI_fnumber(from, name) - 1),
                                     TupleDescAttr(to, SPI_fnumber(to, name) - 1));
            identity_values_ = lappend(identity_values_, ExecInitExpr(expression_planner(value), nullptr));
        }
        SPI_connect();
        insert_ =
            prepare_insert(memory, stream.target, list_truncate(list_copy(names), list_length(positions_)), types);
        insert_again_ = own_columns_ != NIL ? prepare_insert(memory, stream.target, names, types) : nullptr;
        SPI_finish();
    });
    table_close(target, NoLock);
}

// The target's code, in its constraints and indexes, must run neither as the application nor as a superuser.
template <typename Body>
void Follower::as_owner(Body body) const {
    pg::as_role(owner_, {}, [&] {
        apply_settings_of(stream_, GUC_ACTION_SAVE);
        Oid role = InvalidOid;
        int context = 0;
        GetUserIdAndSecContext(&role, &context);
        SetUserIdAndSecContext(role, context | SECURITY_NOFORCE_RLS);
        body();
        return true;
    });
}

// Another trigger may change the row again before this one fires, and the events of that later change come first. So a
// version that has been replaced is not stored, and one that a later command has stored is not removed.
void Follower::change(Relation table, TupleTableSlot* old_row, TupleTableSlot* new_row) {
    if (!has_every_value_) {
        return;
    }
    CommandCounterIncrement();
    as_owner([&] {
        Values own_values;
        if (old_row != nullptr) {
            own_values =
                remove(old_row, HeapTupleHeaderGetCmax(ExecFetchSlotHeapTuple(old_row, false, nullptr)->t_data));
        }
        if (new_row != nullptr && table_tuple_satisfies_snapshot(table, new_row, SnapshotSelf)) {
            remove(new_row, InvalidCommandId);
            insert(new_row, own_values);
        }
    });
}

int Follower::place_in_identity(Relation table, AttrNumber column) const {
    for (int place = 0; column > 0 && place < list_length(identity_); ++place) {
        if (namestrcmp(&TupleDescAttr(RelationGetDescr(table), column - 1)->attname,
                       static_cast<char*>(list_nth(identity_, place))) == 0) {
            return place;
        }
    }
    return -1;
}

// A unique index of a partitioned table has the columns of all its partition keys. Null if no partition takes them.
Relation Follower::open_leaf(std::span<Datum> identity) const {
    Relation table = table_open(stream_.target, RowExclusiveLock);
    while (table != nullptr && table->rd_rel->relkind == RELKIND_PARTITIONED_TABLE) {
        PartitionKey key = RelationGetPartitionKey(table);
        std::array<Datum, PARTITION_MAX_KEYS> values{};
        std::array<bool, PARTITION_MAX_KEYS> nulls{};
        for (int i = 0; i < key->partnatts; ++i) {
            const int place = place_in_identity(table, key->partattrs[i]);
            if (place < 0) {
                elog(ERROR, "the unique key of a mirror lacks a column of a partition key");
            }
            values[i] = identity[place];
        }
        PartitionDesc partitions = RelationGetPartitionDesc(table, false);
        const int found = pg::BoundSearch(key, partitions).find(values.data(), nulls.data());
        const Oid partition = found >= 0 ? partitions->oids[found] : InvalidOid;
        table_close(table, NoLock);
        table = found >= 0 ? try_table_open(partition, RowExclusiveLock) : nullptr;
    }
    return table;
}

// No other transaction can be changing the target's row, as this one has the source's. Unlike a query, the search locks
// one partition, and takes no predicate lock that could fail a serializable transaction.
Values Follower::remove(TupleTableSlot* row, CommandId written_by) {
    ResetExprContext(evaluation_);
    evaluation_->ecxt_scantuple = row;
    std::array<Datum, INDEX_MAX_KEYS> identity{};
    for (int i = 0; i < list_length(identity_); ++i) {
        bool is_null = false;
        identity[i] =
            ExecEvalExprSwitchContext(static_cast<ExprState*>(list_nth(identity_values_, i)), evaluation_, &is_null);
        if (is_null) {
            return {};
        }
    }
    Values own_values;
    Relation leaf = open_leaf(identity);
    for (const Oid oid : pg::each<Oid>(leaf != nullptr ? RelationGetIndexList(leaf) : NIL)) {
        Relation index = index_open(oid, RowExclusiveLock);
        const FormData_pg_index* form = index->rd_index;
        std::array<ScanKeyData, INDEX_MAX_KEYS> keys;  // NOLINT(cppcoreguidelines-pro-type-member-init)
        bool serves = form->indisunique && form->indisvalid && form->indnkeyatts == list_length(identity_) &&
                      index->rd_rel->relam == BTREE_AM_OID && RelationGetIndexPredicate(index) == NIL;
        for (int i = 0; serves && i < form->indnkeyatts; ++i) {
            const int place = place_in_identity(leaf, form->indkey.values[i]);
            const Oid type = index->rd_opcintype[i];
            if ((serves = place >= 0)) {
                const Oid equals = get_opfamily_member(index->rd_opfamily[i], type, type, BTEqualStrategyNumber);
                ScanKeyEntryInitialize(&keys[i], 0, static_cast<AttrNumber>(i + 1), BTEqualStrategyNumber, InvalidOid,
                                       index->rd_indcollation[i], get_opcode(equals), identity[place]);
            }
        }
        if (serves) {
            own_values = delete_match(leaf, index, std::span(keys).first(form->indnkeyatts), written_by, own_columns_);
        }
        index_close(index, NoLock);
        if (serves) {
            break;
        }
    }
    if (leaf != nullptr) {
        table_close(leaf, NoLock);
    }
    return own_values;
}

void Follower::insert(TupleTableSlot* row, Values own_values) {
    // The application may have deferred the source's by their names.
    if (deferrable_ != NIL) {
        ConstraintsSetStmt defer{T_ConstraintsSetStmt, deferrable_, true};
        AfterTriggerSetState(&defer);
    }
    const int copied = list_length(positions_);
    const std::span<Datum> values = pg::make_array<Datum>(copied + own_values.size());
    const std::span<char> nulls = pg::make_array<char>(values.size());
    for (int i = 0; i < std::ssize(values); ++i) {
        bool is_null = i >= copied && own_values[i - copied].isnull;
        values[i] =
            i < copied ? slot_getattr(row, list_nth_int(positions_, i), &is_null) : own_values[i - copied].value;
        nulls[i] = is_null ? 'n' : ' ';
    }
    SPI_connect();
    run_on_latest(own_values.empty() ? insert_ : insert_again_, values.data(), nulls.data());
    SPI_finish();
}

// When the whole source is truncated, its own trigger fires before those of its partitions.
void Follower::truncate(Relation table) {
    if (!pg::with_latest_snapshot([&] { return holds_at_least(stream_.target, 1); })) {
        return;
    }
    as_owner([&] {
        const char* target = qualified_name(stream_.target);
        const char* condition = RelationGetRelid(table) != stream_.source ? bound_in_own_types(table) : nullptr;
        const char* sql = condition == nullptr ? psprintf("TRUNCATE %s", target)
                                               : psprintf("DELETE FROM %s WHERE %s", target, condition);
        SPI_connect();
        run_on_latest(SPI_prepare(sql, 0, nullptr), nullptr, nullptr);
        SPI_finish();
    });
}

}  // namespace braid::backfill
