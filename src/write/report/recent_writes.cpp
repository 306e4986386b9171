// What braid.recent_writes shows: this session's last bulk writes.

#include "braid/write/report/recent_writes.hpp"

#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/result_rows.hpp"

namespace braid::write {
namespace {

constexpr int64 kKeptWrites = 32;

struct Entry {
    BulkWrite write;
    int64 microseconds;
};

std::array<Entry, kKeptWrites> entries{};  // by id, wrapping round
int64 last_id = 0;

}  // namespace

void add_to_recent_writes(const BulkWrite& write) {
    List* reasons = pg::in_context(TopMemoryContext, [&] { return pg::copy_strings(write.fallback_reasons); });
    Entry& entry = entries[++last_id % kKeptWrites];
    list_free_deep(entry.write.fallback_reasons);
    entry = {write, std::max<int64>(GetCurrentTimestamp() - write.started_at, 0)};
    entry.write.fallback_reasons = reasons;
}

BRAID_SQL_FUNCTION(braid_recent_writes) {
    pg::ResultRows rows(fcinfo);
    for (int64 id = std::max<int64>(last_id - kKeptWrites, 0) + 1; id <= last_id; ++id) {
        const auto& [write, microseconds] = entries[id % kKeptWrites];
        rows.add({Int64GetDatum(id), CStringGetTextDatum(name_of(write.command)), ObjectIdGetDatum(write.target),
                  TimestampTzGetDatum(write.started_at), IntervalPGetDatum(pg::make<Interval>(microseconds, 0, 0)),
                  UInt64GetDatum(write.rows), UInt64GetDatum(write.worker_rows), Int32GetDatum(write.writers),
                  pg::text_array(write.fallback_reasons)});
    }
    return 0;
}

}  // namespace braid::write
