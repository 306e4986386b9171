#include "braid/backfill/mirror.hpp"

#include "braid/backfill/patient_locks.hpp"
#include "braid/backfill/source.hpp"
#include "braid/pg/nodes.hpp"

namespace braid::backfill {
namespace {

// The columns of each index that keeps them unique at every moment, as lists of names.
List* unique_keys_of(Oid oid) {
    Relation table = table_open(oid, AccessShareLock);
    List* keys = NIL;
    for (const Oid index_oid : pg::each<Oid>(RelationGetIndexList(table))) {
        Relation index = index_open(index_oid, AccessShareLock);
        const FormData_pg_index* form = index->rd_index;
        bool is_key = form->indisunique && form->indimmediate && form->indisvalid &&
                      index->rd_rel->relam == BTREE_AM_OID && RelationGetIndexPredicate(index) == NIL;
        List* names = NIL;
        for (const AttrNumber column : std::span(form->indkey.values, form->indnkeyatts)) {
            is_key = is_key && column > 0 && pg::is_known_not_null(RelationGetDescr(table), column - 1) &&
                     TupleDescAttr(RelationGetDescr(table), column - 1)->attgenerated == '\0';
            names = is_key ? lappend(names, get_attname(oid, column, false)) : NIL;
        }
        keys = is_key ? lappend(keys, names) : keys;
        index_close(index, AccessShareLock);
    }
    table_close(table, NoLock);
    return keys;
}

template <typename Test>
bool all_names(const List* names, Test test) {
    bool all = true;
    for (const char* name : pg::each<const char*>(names)) {
        all = all && test(name);
    }
    return all;
}

void create_trigger(const Job& job, Oid table, const char* name, const char* events, const char* level) {
    SPI_execute(
        psprintf("CREATE TRIGGER %s AFTER %s ON %s FOR EACH %s EXECUTE FUNCTION braid.backfill_follow(%s);"
                 "ALTER TABLE %s ENABLE ALWAYS TRIGGER %s",
                 name, events, qualified_name(table), level, quote_literal_cstr(job.name), qualified_name(table), name),
        false, 0);
}

}  // namespace

List* mirror_identity(Oid source, Oid target) {
    const List* source_keys = unique_keys_of(source);
    for (List* identity : pg::each<List*>(unique_keys_of(target))) {
        for (const List* key : pg::each<List*>(source_keys)) {
            if (all_names(key, [&](const char* name) { return pg::has_string(identity, name); }) &&
                all_names(identity, [&](const char* name) { return get_attnum(source, name) > 0; })) {
                return identity;
            }
        }
    }
    return NIL;
}

// Triggers fire in the order of their names, and the next one may reuse a unique value that the row has given up.
// A partition inherits row triggers, but not those for TRUNCATE.
void create_mirror_triggers(const Job& job, const Stream& stream) {
    PatientLocks{find_all_inheritors(stream.source, NoLock, nullptr), ShareRowExclusiveLock}.run([&] {
        SPI_connect();
        create_trigger(job, stream.source, "\"!braid_mirror\"", "INSERT OR UPDATE OR DELETE", "ROW");
        for (const Oid table : pg::each<Oid>(find_all_inheritors(stream.source, ShareRowExclusiveLock, nullptr))) {
            create_trigger(job, table, "\"!braid_mirror_truncate\"", "TRUNCATE", "STATEMENT");
        }
        SPI_finish();
    });
}

// They are found by their argument, since a partition may have been detached with one.
void drop_mirror_triggers(const Job& job) {
    const std::span<pg::Row> triggers = query_once(R"(
        SELECT oid, tgrelid, tgparentid <> 0 AS is_inherited FROM pg_trigger
        WHERE tgfoid = 'braid.backfill_follow'::regproc
          AND tgargs = convert_to($1, current_setting('server_encoding')) || decode('00', 'hex')
        ORDER BY tgparentid, tgrelid)",
                                                   {job.name});
    List* tables = NIL;
    for (const pg::Row& trigger : triggers) {
        tables = list_append_unique_oid(tables, trigger.oid("tgrelid"));
    }
    PatientLocks{tables, AccessExclusiveLock}.run([&] {
        for (const pg::Row& trigger : triggers) {
            const ObjectAddress address{TriggerRelationId, trigger.oid("oid"), 0};
            if (!trigger.flag("is_inherited") && getObjectDescription(&address, true) != nullptr) {
                performDeletion(&address, DROP_RESTRICT, 0);
            }
        }
    });
}

}  // namespace braid::backfill
