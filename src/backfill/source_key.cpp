// Which index can serve as a stream's key.

#include "braid/backfill/source.hpp"
#include "braid/pg/catalog.hpp"
#include "braid/pg/nodes.hpp"

namespace braid::backfill {
namespace {

const FormData_pg_attribute* key_column(Relation table, Relation index, int position) {
    return TupleDescAttr(RelationGetDescr(table), index->rd_index->indkey.values[position] - 1);
}

// A comparison of rows must be able to walk the index, and no row may escape that comparison.
const char* why_unusable(Relation table, Relation index) {
    if (!index->rd_index->indisunique || index->rd_rel->relam != BTREE_AM_OID) {
        return "It is not a unique B-tree.";
    }
    if (!index->rd_index->indisvalid) {
        return "It is not valid.";
    }
    if (RelationGetIndexPredicate(index) != NIL || RelationGetIndexExpressions(index) != NIL) {
        return "It is partial, or on an expression.";
    }
    for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); ++i) {
        const FormData_pg_attribute* column = key_column(table, index, i);
        const int16 direction = index->rd_indoption[i];
        if (!pg::is_known_not_null(RelationGetDescr(table), column->attnum - 1)) {
            return psprintf("Column \"%s\" may be NULL.", NameStr(column->attname));
        }
        if (index->rd_opfamily[i] != lookup_type_cache(column->atttypid, TYPECACHE_BTREE_OPFAMILY)->btree_opf ||
            index->rd_indcollation[i] != column->attcollation || direction != index->rd_indoption[0] ||
            (direction != 0 && direction != (INDOPTION_DESC | INDOPTION_NULLS_FIRST))) {
            return psprintf("It does not sort column \"%s\" in the default order.", NameStr(column->attname));
        }
    }
    return nullptr;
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

// The lock stays, so the relation's definition does too.
template <typename Use>
auto with_index(Oid oid, Use use) {
    Relation index = index_open(oid, AccessShareLock);
    auto result = use(index);
    index_close(index, NoLock);
    return result;
}

Oid find_index(Relation table, const char* name) {
    for (const Oid oid : pg::each<Oid>(RelationGetIndexList(table))) {
        if (with_index(oid, [&](Relation index) {
                return name != nullptr ? strcmp(RelationGetRelationName(index), name) == 0
                                       : index->rd_index->indisprimary;
            })) {
            return oid;
        }
    }
    if (name != nullptr) {
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
                errmsg("table \"%s\" has no index \"%s\"", RelationGetRelationName(table), name));
    }
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("table \"%s\" has no primary key to read it by", RelationGetRelationName(table)),
            errhint("Add one, or name a unique index on NOT NULL columns with key => 'index_name'."));
    pg_unreachable();
}

bool are_same_names(const List* a, const List* b) {
    return std::ranges::equal(std::span(a->elements, a->length), std::span(b->elements, b->length),
                              [](const ListCell& x, const ListCell& y) {
                                  return strcmp(static_cast<char*>(x.ptr_value), static_cast<char*>(y.ptr_value)) == 0;
                              });
}

}  // namespace

const char* qualified_name(Oid relation) {
    return quote_qualified_identifier(get_namespace_name(get_rel_namespace(relation)), get_rel_name(relation));
}

Source::Source(Relation table, Relation index) : name_(qualified_name(RelationGetRelid(table))), order_(nullptr) {
    for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); ++i) {
        const FormData_pg_attribute* column = key_column(table, index, i);
        columns_ = lappend(columns_, pstrdup(NameStr(column->attname)));
        types_ = lappend_oid(types_, getBaseType(column->atttypid));
        const char* order = describe_order(llast_oid(types_), column->attcollation);
        order_ = i == 0 ? order : psprintf("%s, %s", order_, order);
    }
}

Source Source::choose(Oid oid, const char* index_name) {
    Relation table = relation_open(oid, AccessShareLock);
    const char kind = table->rd_rel->relkind;
    if ((kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE) || RelationUsesLocalBuffers(table)) {
        ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
                errmsg("\"%s\" cannot be the source of a backfill", RelationGetRelationName(table)),
                errdetail("The source must be a table that is not temporary or foreign."));
    }
    const Source source = with_index(find_index(table, index_name), [&](Relation index) {
        if (const char* reason = why_unusable(table, index)) {
            ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                    errmsg("index \"%s\" cannot be the key of a backfill", RelationGetRelationName(index)),
                    errdetail("%s", reason));
        }
        return Source(table, index);
    });
    relation_close(table, NoLock);
    return source;
}

Source Source::reopen(const Stream& stream) {
    Relation table = try_table_open(stream.source, AccessShareLock);
    if (table == nullptr) {
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE), errmsg("source table %s was dropped", stream.source_name));
    }
    for (const Oid oid : pg::each<Oid>(RelationGetIndexList(table))) {
        const std::optional<Source> source = with_index(oid, [&](Relation index) {
            return why_unusable(table, index) == nullptr ? std::optional(Source(table, index)) : std::nullopt;
        });
        if (source && are_same_names(source->columns_, stream.key_columns) &&
            strcmp(source->order_, stream.key_order) == 0) {
            table_close(table, NoLock);
            return *source;
        }
    }
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg("the key of source table %s was altered or dropped", qualified_name(stream.source)),
            errdetail("The stream needs a unique index on the NOT NULL columns %s, ordered by %s.",
                      describe_key(stream.key_columns), stream.key_order));
    pg_unreachable();
}

const char* describe_key(const List* values) {
    StringInfo text = makeStringInfo();
    for (const char* value : pg::each<const char*>(values)) {
        appendStringInfo(text, "%s%s", text->len == 0 ? "(" : ", ", value);
    }
    return psprintf("%s)", text->data);
}

}  // namespace braid::backfill
