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

template <typename Form, typename Use>
void scan_catalog_by(Oid catalog, Oid index, std::span<ScanKeyData> keys, Use use) {
    Relation relation = table_open(catalog, AccessShareLock);
    SysScanDesc scan = systable_beginscan(relation, index, true, nullptr, static_cast<int>(keys.size()), keys.data());
    while (HeapTuple tuple = systable_getnext(scan)) {
        use(tuple, reinterpret_cast<Form>(GETSTRUCT(tuple)), RelationGetDescr(relation));
    }
    systable_endscan(scan);
    table_close(relation, AccessShareLock);
}

// Calls `use(tuple, form, descriptor)` on each row of `catalog` whose `column`, the first of `index`, equals `key`.
template <typename Form, typename Use>
void scan_catalog(Oid catalog, Oid index, AttrNumber column, Oid key, Use use) {
    ScanKeyData scan_key;
    ScanKeyInit(&scan_key, column, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(key));
    scan_catalog_by<Form>(catalog, index, {&scan_key, 1}, use);
}

// Calls `use(form)` on each row of `catalog` that is not built in. `index` is the one on its OID column.
template <typename Form, typename Use>
void scan_users_objects(Oid catalog, Oid index, AttrNumber column, Use use) {
    ScanKeyData scan_key;
    ScanKeyInit(&scan_key, column, BTGreaterEqualStrategyNumber, F_OIDGE, ObjectIdGetDatum(FirstNormalObjectId));
    scan_catalog_by<Form>(catalog, index, {&scan_key, 1},
                          [&](HeapTuple /*tuple*/, Form form, TupleDesc /*descriptor*/) { use(form); });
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

inline std::span<const Oid> oids_in(std::optional<Datum> vector) {
    if (!vector) {
        return {};
    }
    const auto* oids = reinterpret_cast<const oidvector*>(DatumGetPointer(*vector));
    return {oids->values, static_cast<size_t>(oids->dim1)};
}

// Whether a function is in C. One that does not exist counts as such.
inline bool is_compiled(Oid function) {
    bool compiled = true;
    with_cached_row<Form_pg_proc>(PROCOID, function, [&](HeapTuple /*row*/, Form_pg_proc form) {
        compiled = form->prolang == INTERNALlanguageId || form->prolang == ClanguageId;
    });
    return compiled;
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

inline const char* describe_relation(Oid relation) { return describe_object(RelationRelationId, relation); }

// Quoted and, where the search path needs it, qualified.
inline const char* relation_name(Oid relation) {
    return DatumGetCString(DirectFunctionCall1(regclassout, ObjectIdGetDatum(relation)));
}

}  // namespace braid::pg
