#pragma once

// Reading the catalogs about a table without locking it. An object may vanish at any moment, so nothing here fails
// on a missing one.

#include "braid/pg/server.hpp"

namespace braid::pg {

// Calls `use(tuple, form)` on a system cache's row for `key`, if there is one.
template <typename Form, typename Use>
void with_cached_row(int cache, Oid key, Use use) {
    HeapTuple tuple = SearchSysCache1(cache, ObjectIdGetDatum(key));
    if (HeapTupleIsValid(tuple)) {
        use(tuple, reinterpret_cast<Form>(GETSTRUCT(tuple)));
        ReleaseSysCache(tuple);
    }
}

// Calls `use(tuple, form, descriptor)` on each row of `catalog` whose `column`, the first of `index`, equals `key`.
template <typename Form, typename Use>
void scan_catalog(Oid catalog, Oid index, AttrNumber column, Oid key, Use use) {
    ScanKeyData scan_key;
    ScanKeyInit(&scan_key, column, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(key));
    Relation relation = table_open(catalog, AccessShareLock);
    SysScanDesc scan = systable_beginscan(relation, index, true, nullptr, 1, &scan_key);
    while (HeapTuple tuple = systable_getnext(scan)) {
        use(tuple, reinterpret_cast<Form>(GETSTRUCT(tuple)), RelationGetDescr(relation));
    }
    systable_endscan(scan);
    table_close(relation, AccessShareLock);
}

inline std::optional<Datum> column_of(HeapTuple tuple, TupleDesc descriptor, AttrNumber column) {
    bool is_null = false;
    const Datum value = heap_getattr(tuple, column, descriptor, &is_null);
    return is_null ? std::nullopt : std::optional(value);
}

inline std::optional<Datum> column_of(HeapTuple tuple, int cache, AttrNumber column) {
    bool is_null = false;
    const Datum value = SysCacheGetAttr(cache, tuple, column, &is_null);
    return is_null ? std::nullopt : std::optional(value);
}

inline Node* stored_expression(std::optional<Datum> source) {
    return source ? static_cast<Node*>(stringToNode(TextDatumGetCString(*source))) : nullptr;
}

inline Oid access_method_of(Oid relation) {
    Oid method = InvalidOid;
    with_cached_row<Form_pg_class>(RELOID, relation, [&](HeapTuple /*row*/, auto form) { method = form->relam; });
    return method;
}

// The constraint that a partition's one was inherited from, through all levels.
inline Oid root_constraint_of(Oid constraint) {
    Oid parent = InvalidOid;
    with_cached_row<Form_pg_constraint>(CONSTROID, constraint,
                                        [&](HeapTuple /*row*/, auto form) { parent = form->conparentid; });
    return OidIsValid(parent) ? root_constraint_of(parent) : constraint;
}

inline bool trigger_is_enabled(char setting) {
    const bool replica = SessionReplicationRole == SESSION_REPLICATION_ROLE_REPLICA;
    return setting == TRIGGER_FIRES_ALWAYS || setting == (replica ? TRIGGER_FIRES_ON_REPLICA : TRIGGER_FIRES_ON_ORIGIN);
}

// As the server's messages name it: "trigger touch on table events".
inline const char* describe_object(Oid catalog, Oid object, int column = 0) {
    const ObjectAddress address{catalog, object, column};
    const char* description = getObjectDescription(&address, true);
    return description != nullptr ? description : "a dropped object";
}

// Quoted and, where the search path needs it, qualified.
inline const char* relation_name(Oid relation) {
    return DatumGetCString(DirectFunctionCall1(regclassout, ObjectIdGetDatum(relation)));
}

}  // namespace braid::pg
