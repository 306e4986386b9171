#include "braid/write/report/progress.hpp"

#include "braid/pg/main_shared_memory.hpp"
#include "braid/pg/result_rows.hpp"

namespace braid::write::progress {
namespace {

struct Load {
    int pid;  // 0 when the slot is free
    Oid database;
    Oid user;
    Oid target;
    TimestampTz started;
    uint64 rows;
    int writers;
};

struct Slot {
    slock_t mutex;
    Load load;
};

std::span<Slot> slots;

void attach_slots(void* memory, bool is_new) {
    slots = {static_cast<Slot*>(memory), static_cast<size_t>(MaxBackends)};
    if (is_new) {
        for (Slot& slot : slots) {
            SpinLockInit(&slot.mutex);
            slot.load = {};
        }
    }
}

constexpr pg::SharedBlock kSlotsBlock{"pg_braid write progress", [] { return MaxBackends * sizeof(Slot); }, 0,
                                      attach_slots};

template <typename Use>
void with_slot(int slot, Use use) {
    if (slot != kNoSlot) {
        SpinLockAcquire(&slots[slot].mutex);
        use(slots[slot].load);
        SpinLockRelease(&slots[slot].mutex);
    }
}

void end(dsm_segment* /*segment*/, Datum slot) {
    with_slot(DatumGetInt32(slot), [](Load& load) { load.pid = 0; });
}

void add_row_for(const Load& load, pg::ResultRows& rows) {
    const Datum pid = Int32GetDatum(load.pid);
    const Datum database = ObjectIdGetDatum(load.database);
    if (!has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS) && !has_privs_of_role(GetUserId(), load.user)) {
        rows.add({pid, {}, {}, {}, {}, database});
        return;
    }
    // Another database's OID would be shown as some unrelated table of this one.
    const std::optional<Datum> target =
        load.database == MyDatabaseId ? std::optional(ObjectIdGetDatum(load.target)) : std::nullopt;
    const double seconds = static_cast<double>(Max(GetCurrentTimestamp() - load.started, 1)) / USECS_PER_SEC;
    rows.add({pid, target, UInt64GetDatum(load.rows), Int32GetDatum(load.writers),
              Float8GetDatum(static_cast<double>(load.rows) / seconds), database});
}

}  // namespace

void install() {
    if (process_shared_preload_libraries_in_progress) {
        pg::request_shared_block(&kSlotsBlock);
    }
}

int begin(Oid target, dsm_segment* segment, uint64 rows_so_far) {
    const int slot = slots.empty() ? kNoSlot : static_cast<int>(MyProc - ProcGlobal->allProcs);
    const Load fresh{MyProcPid, MyDatabaseId, GetSessionUserId(), target, GetCurrentTimestamp(), rows_so_far, 1};
    on_dsm_detach(segment, end, Int32GetDatum(slot));
    with_slot(slot, [&](Load& load) { load = fresh; });
    return slot;
}

void add_rows(int slot, uint64 rows) {
    with_slot(slot, [&](Load& load) { load.rows += rows; });
}

void count_writer(int slot, int writer) {
    with_slot(slot, [&](Load& load) { load.writers = std::max(load.writers, writer + 1); });
}

BRAID_SQL_FUNCTION(braid_write_progress) {
    pg::ResultRows rows(fcinfo);
    if (slots.empty()) {
        ereport(WARNING, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("braid.write_progress is empty because pg_braid is not preloaded"),
                errhint("Add pg_braid to shared_preload_libraries and restart the server."));
    }
    for (int slot = 0; slot < static_cast<int>(slots.size()); ++slot) {
        Load copy{};
        with_slot(slot, [&](const Load& load) { copy = load; });
        if (copy.pid != 0) {
            add_row_for(copy, rows);
        }
    }
    return 0;
}

}  // namespace braid::write::progress
