// Which index can serve as a stream's key.

#include "braid/backfill/source.hpp"
#include "braid/pg/catalog.hpp"
#include "braid/pg/nodes.hpp"

namespace braid::backfill {
namespace {

const FormData_pg_attribute* key_column(Relation table, Relation index, int position) {
    return TupleDescAttr(RelationGetDescr(table), index->rd_index->indkey.values[position] - 1);
}

const char* operator_name(Relation index, int position, int16 strategy) {
    const Oid type = index->rd_opcintype[position];
    return get_opname(get_opfamily_member(index->rd_opfamily[position], type, type, strategy));
}

// A comparison of the first `columns` must be able to walk the index, and no row may escape that comparison.
const char* why_unusable(Relation table, Relation index, int columns) {
    if (index->rd_rel->relam != BTREE_AM_OID) {
        return "It is not a B-tree.";
    }
    if (!index->rd_index->indisvalid) {
        return "It is not valid.";
    }
    for (int i = 0; i < columns; ++i) {
        if (RelationGetIndexPredicate(index) != NIL || index->rd_index->indkey.values[i] == 0) {
            return "It is partial, or on an expression.";
        }
        const FormData_pg_attribute* column = key_column(table, index, i);
        if (!pg::is_known_not_null(RelationGetDescr(table), column->attnum - 1)) {
            return psprintf("Column \"%s\" may be NULL.", NameStr(column->attname));
        }
    }
    return nullptr;
}

bool begins_with(Relation table, Relation index, const List* names) {
    bool matches = list_length(names) <= IndexRelationGetNumberOfKeyAttributes(index);
    for (int i = 0; matches && i < list_length(names); ++i) {
        matches = index->rd_index->indkey.values[i] != 0 &&
                  strcmp(NameStr(key_column(table, index, i)->attname), static_cast<char*>(list_nth(names, i))) == 0;
    }
    return matches;
}

// By name, so that it means the same after a restore. Integers may change their width, since their text stays the same.
// The catalogs' columns for locales vary with the server's version.
const char* describe_order(Oid type, Oid collation) {
    if (type == INT2OID || type == INT4OID || type == INT8OID) {
        return "integer";
    }
    static StoreQuery query(R"(
        SELECT concat_ws(' ', format_type($1, NULL), (
            SELECT string_agg(DISTINCT value, ' ' ORDER BY value)
            FROM pg_collation c, pg_database d,
                 jsonb_each_text(CASE WHEN collprovider = 'd' THEN to_jsonb(d) ELSE to_jsonb(c) END)
            WHERE c.oid = $2 AND datname = current_database() AND key ~ '(provider|collate|locale|rules)$')) AS name)");
    return query({type, collation}).front().string("name");
}

// Returns the first index that passes, open.
template <typename Test>
Relation find_index(Relation table, Test test) {
    for (const Oid oid : pg::each<Oid>(RelationGetIndexList(table))) {
        Relation index = index_open(oid, AccessShareLock);
        if (test(index)) {
            return index;
        }
        index_close(index, NoLock);
    }
    return nullptr;
}

Relation default_index(Relation table) {
    Relation found = find_index(table, [](Relation index) { return index->rd_index->indisprimary; });
    found = found != nullptr ? found : find_index(table, [&](Relation index) {
        return index->rd_index->indisunique && why_unusable(table, index, index->rd_index->indnkeyatts) == nullptr;
    });
    if (found == nullptr) {
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("table \"%s\" has no primary key to read it by", RelationGetRelationName(table)),
                errhint("Name a B-tree on NOT NULL columns, or its first columns, with key => 'name'."));
    }
    return found;
}

Relation index_on_columns(Relation table, const char* key, int* columns) {
    List* names = list_make1(pstrdup(key));
    if (get_attnum(RelationGetRelid(table), key) == InvalidAttrNumber &&
        !SplitIdentifierString(pstrdup(key), ',', &names)) {
        names = NIL;
    }
    *columns = list_length(names);
    const auto has_them = [&](Relation index) { return names != NIL && begins_with(table, index, names); };
    Relation found = find_index(
        table, [&](Relation index) { return has_them(index) && why_unusable(table, index, *columns) == nullptr; });
    found = found != nullptr ? found : find_index(table, has_them);
    if (found == nullptr) {
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
                errmsg("table \"%s\" has no index \"%s\"", RelationGetRelationName(table), key),
                errdetail("Nor does an index begin with such columns."));
    }
    return found;
}

}  // namespace

const char* qualified_name(Oid relation) {
    return quote_qualified_identifier(get_namespace_name(get_rel_namespace(relation)), get_rel_name(relation));
}

const char* describe_key(const List* values) { return psprintf("(%s)", pg::join(values, ", ")); }

const char* column_list(const List* names, const char* prefix) {
    List* quoted = NIL;
    for (const char* name : pg::each<const char*>(names)) {
        quoted = lappend(quoted, psprintf("%s%s", prefix, quote_identifier(name)));
    }
    return pg::join(quoted, ", ");
}

// A comparison of rows has one operator and one direction.
Source::Source(Relation table, Relation index, int columns)
    : name_(qualified_name(RelationGetRelid(table))),
      prefix_(psprintf("%s.", quote_identifier(RelationGetRelationName(table)))),
      key_(pg::make_array<KeyColumn>(columns)),
      has_nulls_first_(((index->rd_indoption[0] & INDOPTION_DESC) != 0) !=
                       ((index->rd_indoption[0] & INDOPTION_NULLS_FIRST) != 0)) {
    for (int16 strategy = 1; strategy <= BTMaxStrategyNumber; ++strategy) {
        operators_[strategy] = operator_name(index, 0, strategy);
    }
    List* orders = NIL;
    for (int i = 0; i < columns; ++i) {
        const char* less = operator_name(index, i, BTLessStrategyNumber);
        if (index->rd_indoption[i] != index->rd_indoption[0] || strcmp(less, operators_[BTLessStrategyNumber]) != 0) {
            key_ = key_.first(i);
            break;
        }
        const FormData_pg_attribute* column = key_column(table, index, i);
        const Oid input = index->rd_opcintype[i];
        key_[i] = {.name = pstrdup(NameStr(column->attname)),
                   .type = getBaseType(column->atttypid),
                   .column_collation = column->attcollation,
                   .index_collation = index->rd_indcollation[i],
                   .family = index->rd_opfamily[i],
                   .compare = get_opfamily_proc(index->rd_opfamily[i], input, input, BTORDER_PROC)};
        const char* order = describe_order(key_[i].type, key_[i].index_collation);
        orders = lappend(orders, strcmp(less, "<") == 0 ? pstrdup(order) : psprintf("%s using %s", order, less));
    }
    order_ = pg::join(orders, ", ");
}

List* Source::key_columns() const {
    List* names = NIL;
    for (const KeyColumn& column : key_) {
        names = lappend(names, pstrdup(column.name));
    }
    return names;
}

Source Source::choose(Oid oid, const char* key) {
    Relation table = relation_open(oid, AccessShareLock);
    const char kind = table->rd_rel->relkind;
    if ((kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE) || RelationUsesLocalBuffers(table)) {
        ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
                errmsg("\"%s\" cannot be the source of a backfill", RelationGetRelationName(table)),
                errdetail("The source must be a table that is not temporary or foreign."));
    }
    Relation index = key == nullptr ? default_index(table) : find_index(table, [&](Relation each) {
        return strcmp(RelationGetRelationName(each), key) == 0;
    });
    int columns = index != nullptr ? IndexRelationGetNumberOfKeyAttributes(index) : 0;
    index = index != nullptr ? index : index_on_columns(table, key, &columns);
    if (const char* reason = why_unusable(table, index, columns)) {
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("index \"%s\" cannot be the key of a backfill", RelationGetRelationName(index)),
                errdetail("%s", reason));
    }
    const Source source(table, index, columns);
    index_close(index, NoLock);
    relation_close(table, NoLock);
    return source;
}

Source Source::reopen(const Stream& stream) {
    Relation table = try_table_open(stream.source, AccessShareLock);
    if (table == nullptr) {
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE), errmsg("source table %s was dropped", stream.source_name));
    }
    const int columns = list_length(stream.key_columns);
    Relation index = find_index(table, [&](Relation each) {
        return begins_with(table, each, stream.key_columns) && why_unusable(table, each, columns) == nullptr &&
               strcmp(Source(table, each, columns).order_, stream.key_order) == 0;
    });
    if (index == nullptr) {
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("the key of source table %s was altered or dropped", qualified_name(stream.source)),
                errdetail("The stream needs a B-tree on the NOT NULL columns %s, ordered by %s.",
                          describe_key(stream.key_columns), stream.key_order));
    }
    Source source(table, index, columns);
    index_close(index, NoLock);
    table_close(table, NoLock);
    if (stream.filter != nullptr) {
        check_filter(stream.filter);
        source.filter_ = pstrdup(stream.filter);
    }
    source.is_descending_ = stream.is_descending;
    return source;
}

}  // namespace braid::backfill
