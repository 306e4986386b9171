#include "braid/backfill/store.hpp"

#include "braid/pg/catalog.hpp"
#include "braid/pg/catalog_version.hpp"

namespace braid::backfill {
namespace {

// SQL's advisory locks have 1 or 2 in the last field, so no user can take this one.
LOCKTAG lock_tag_of(int job) {
    constexpr uint16 kBraidLock = 0xb4a1;
    LOCKTAG tag;
    SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, 0, job, kBraidLock);
    return tag;
}

void require_store() {
    if (!store_exists()) {
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("backfills need the extension pg_braid in a schema \"braid\" that a superuser owns"));
    }
}

template <typename Execute>
std::span<pg::Row> as_superuser(Execute execute) {
    require_store();
    const std::initializer_list<pg::Setting> settings{
        {"search_path", "pg_catalog, pg_temp"}, {"session_replication_role", "origin"}, {"jit", "off"}};
    return pg::as_role(BOOTSTRAP_SUPERUSERID, settings, [&] {
        MemoryContext caller = CurrentMemoryContext;
        SPI_connect();
        execute();
        return pg::finish_with_rows(caller);
    });
}

}  // namespace

bool store_exists() {
    static uint64 found_in_version = 0;
    const uint64 version = pg::catalog_version();
    if (found_in_version == version) {
        return true;
    }
    const Oid extension = get_extension_oid("pg_braid", true);
    const Oid schema = get_namespace_oid("braid", true);
    bool is_guarded = false;
    pg::with_cached_row<Form_pg_namespace>(
        NAMESPACEOID, schema, [&](HeapTuple /*row*/, auto form) { is_guarded = superuser_arg(form->nspowner); });
    const bool exists =
        is_guarded && OidIsValid(extension) &&
        getExtensionOfObject(RelationRelationId, get_relname_relid("backfill_jobs", schema)) == extension;
    found_in_version = exists ? version : 0;
    return exists;
}

Relation open_store_table(const char* name, LOCKMODE lock) {
    require_store();
    return table_open(get_relname_relid(name, get_namespace_oid("braid", false)), lock);
}

std::span<pg::Row> StoreQuery::operator()(std::initializer_list<pg::Value> values) {
    return as_superuser([&] {
        if (plan_ == nullptr) {
            const std::span<Oid> types = pg::make_array<Oid>(values.size());
            std::ranges::transform(values, types.begin(), &pg::Value::type);
            SPIPlanPtr plan =
                SPI_prepare_cursor(sql_, static_cast<int>(types.size()), types.data(), CURSOR_OPT_GENERIC_PLAN);
            SPI_keepplan(plan);
            plan_ = plan;
        }
        SPI_execute_plan_with_paramlist(plan_, pg::make_parameters(values), false, 0);
    });
}

std::span<pg::Row> query_once(const char* sql, std::initializer_list<pg::Value> values) {
    return as_superuser([&] {
        SPIExecuteOptions options{};
        options.params = pg::make_parameters(values);
        SPI_execute_extended(sql, &options);
    });
}

void lock_job(int job) {
    const LOCKTAG tag = lock_tag_of(job);
    LockAcquire(&tag, ExclusiveLock, false, false);
    AcceptInvalidationMessages();  // the holder may have created the extension
}

bool holds_job_lock(int job) {
    const LOCKTAG tag = lock_tag_of(job);
    const LockAcquireResult result = LockAcquire(&tag, ExclusiveLock, false, true);
    if (result != LOCKACQUIRE_NOT_AVAIL) {
        LockRelease(&tag, ExclusiveLock, false);
    }
    return result != LOCKACQUIRE_NOT_AVAIL && result != LOCKACQUIRE_OK;
}

}  // namespace braid::backfill
