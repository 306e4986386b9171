// What braid.write_stats shows: totals for each table and command, in the server's main shared memory. When the table
// is full, the entry that was written longest ago gives way. Only bulk writes come here, so one lock and a plain search
// do.

#include "braid/write/report/write_stats.hpp"

#include "braid/pg/catalog.hpp"
#include "braid/pg/main_shared_memory.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/result_rows.hpp"

namespace braid::write {
namespace {

constexpr size_t kMostEntries = 1024;
constexpr size_t kReasonBytes = 960;

struct Key {
    Oid database;
    Oid target;
    Command command;

    bool operator==(const Key&) const = default;
};

struct Totals {
    uint64 statements;
    uint64 parallel_statements;
    uint64 rows;
    uint64 worker_rows;
    // Each ends with a zero byte, and an empty one ends the list.
    std::array<char, kReasonBytes> reasons;
};

// The keys and ages are apart from the totals, because a search reads them all.
struct Table {
    uint64 clock;
    std::array<Key, kMostEntries> keys;
    std::array<uint64, kMostEntries> last_used;  // 0 for a free entry
    std::array<Totals, kMostEntries> totals;
};

Table* table = nullptr;
LWLock* table_lock = nullptr;

constexpr const char* kBlockName = "pg_braid write stats";

void attach_table(void* memory, bool is_new) {
    table = static_cast<Table*>(memory);
    table_lock = &GetNamedLWLockTranche(kBlockName)->lock;
    if (is_new) {
        std::memset(memory, 0, sizeof(Table));
    }
}

constexpr pg::SharedBlock kStatsBlock{kBlockName, [] { return sizeof(Table); }, 1, attach_table};

Totals& totals_for(const Key& key) {
    Assert(LWLockHeldByMeInMode(table_lock, LW_EXCLUSIVE));
    size_t position = std::ranges::find(table->keys, key) - table->keys.begin();
    if (position == kMostEntries) {
        position = std::ranges::min_element(table->last_used) - table->last_used.begin();
        table->keys[position] = key;
        table->totals[position] = {};
    }
    table->last_used[position] = ++table->clock;
    return table->totals[position];
}

// The reason that does not fit is cut short, and any after it are left out.
std::array<char, kReasonBytes> pack_reasons(const List* reasons) {
    std::array<char, kReasonBytes> packed{};
    int used = 0;
    for (const char* reason : pg::each<const char*>(reasons)) {
        const int length = static_cast<int>(strlen(reason));
        const int kept = pg_mbcliplen(reason, length, std::max(static_cast<int>(kReasonBytes) - 2 - used, 0));
        std::memcpy(packed.data() + used, reason, kept);
        used += kept + 1;
        if (kept < length) {
            break;
        }
    }
    return packed;
}

List* unpack_reasons(const Totals& totals) {
    List* reasons = NIL;
    for (const char* reason = totals.reasons.data(); *reason != '\0'; reason += strlen(reason) + 1) {
        reasons = lappend(reasons, const_cast<char*>(reason));
    }
    return reasons;
}

// False for a table that has been dropped.
bool may_see(Oid target) {
    constexpr AclMode kColumnRights = ACL_SELECT | ACL_INSERT | ACL_UPDATE;
    bool is_missing = false;
    if (pg_class_aclcheck_ext(target, GetUserId(), kColumnRights | ACL_DELETE, &is_missing) == ACLCHECK_OK ||
        is_missing) {
        return !is_missing;
    }
    return has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS) ||
           pg_attribute_aclcheck_all(target, GetUserId(), kColumnRights, ACLMASK_ANY) == ACLCHECK_OK;
}

bool has_table() {
    if (table == nullptr) {
        ereport(WARNING, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("braid.write_stats is empty because pg_braid is not preloaded"),
                errhint("Add pg_braid to shared_preload_libraries and restart the server."));
    }
    return table != nullptr;
}

}  // namespace

void install_write_stats() {
    if (process_shared_preload_libraries_in_progress) {
        pg::request_shared_block(&kStatsBlock);
    }
}

void add_to_write_stats(const BulkWrite& write) {
    // Temporary tables come and go, and would push the others out.
    bool is_lasting = false;
    pg::with_cached_row<Form_pg_class>(RELOID, write.target, [&](HeapTuple /*row*/, auto form) {
        is_lasting = form->relpersistence != RELPERSISTENCE_TEMP;
    });
    if (table == nullptr || !is_lasting) {
        return;
    }
    const std::array<char, kReasonBytes> reasons = pack_reasons(write.fallback_reasons);
    LWLockAcquire(table_lock, LW_EXCLUSIVE);
    Totals& totals = totals_for({MyDatabaseId, write.target, write.command});
    ++totals.statements;
    totals.parallel_statements += write.worker_rows > 0 ? 1 : 0;
    totals.rows += write.rows;
    totals.worker_rows += write.worker_rows;
    if (write.fallback_reasons != NIL) {
        totals.reasons = reasons;
    }
    LWLockRelease(table_lock);
}

BRAID_SQL_FUNCTION(braid_write_stats) {
    pg::ResultRows rows(fcinfo);
    for (size_t position = has_table() ? 0 : kMostEntries; position < kMostEntries; ++position) {
        LWLockAcquire(table_lock, LW_SHARED);
        const Key key = table->keys[position];
        const Totals totals = table->totals[position];
        LWLockRelease(table_lock);
        if (key.database == MyDatabaseId && may_see(key.target)) {
            rows.add({ObjectIdGetDatum(key.target), CStringGetTextDatum(name_of(key.command)),
                      UInt64GetDatum(totals.statements), UInt64GetDatum(totals.parallel_statements),
                      UInt64GetDatum(totals.rows), UInt64GetDatum(totals.worker_rows),
                      pg::text_array(unpack_reasons(totals))});
        }
    }
    return 0;
}

BRAID_SQL_FUNCTION(braid_reset_write_stats) {
    if (has_table()) {
        LWLockAcquire(table_lock, LW_EXCLUSIVE);
        for (size_t position = 0; position < kMostEntries; ++position) {
            if (table->keys[position].database == MyDatabaseId) {
                table->keys[position] = {};
                table->last_used[position] = 0;
            }
        }
        LWLockRelease(table_lock);
    }
    PG_RETURN_VOID();
}

}  // namespace braid::write
