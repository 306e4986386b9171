#pragma once

#include "braid/write/report/write_report.hpp"

namespace braid::write {

enum class Command : uint8_t { Insert, Copy, Update, Delete, Merge, CreateTableAs, Refresh };

const char* name_of(Command command);

// A statement that pg_braid did not lead counts as a bulk write from this many rows.
constexpr uint64 kBulkRows = 4096;

// A finished bulk write.
struct BulkWrite {
    Command command;
    Oid target;
    TimestampTz started_at;
    uint64 rows;
    uint64 worker_rows;
    int writers;
    List* fallback_reasons;  // of C strings
};

// Adds a finished bulk write to braid.recent_writes and braid.write_stats. A cause for having been serial that has
// not been announced, such as `other_reason`, is announced here if braid.fallback_scope is `all`.
void record_bulk_write(Command command, Oid target, TimestampTz started_at, uint64 rows, const WriteReport& report,
                       const char* other_reason = nullptr);

}  // namespace braid::write
