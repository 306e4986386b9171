#include "braid/backfill/rescans.hpp"

namespace braid::backfill {
namespace {

constexpr int kMsBetweenLooks = 1000;
constexpr int64 kHarmlessFactor = 10;
constexpr int64 kHarmlessRows = 1000;

}  // namespace

bool RescanWatch::begin_batch(const Stream& stream) {
    const TimestampTz now = GetCurrentTimestamp();
    if (!TimestampDifferenceExceeds(looked_at_[stream.number], now, kMsBetweenLooks)) {
        return false;
    }
    looked_at_[stream.number] = now;
    pgstat_report_stat(true);  // which sets this process's counts to zero
    return true;
}

const char* RescanWatch::warning(const Stream& stream, const Source& source, int64 visits) {
    static StoreQuery most_read(R"(
        SELECT coalesce(pg_partition_root(heap), heap)::oid AS root, sum(rows)::bigint AS rows
        FROM (SELECT DISTINCT relation FROM pg_locks WHERE pid = pg_backend_pid() AND relation >= $1) locked,
             pg_stat_get_xact_tuples_returned(relation) rows,
             coalesce((SELECT indrelid FROM pg_index WHERE indexrelid = relation), relation) heap
        WHERE rows > 0 GROUP BY 1 ORDER BY 2 DESC LIMIT 1)");
    const std::span<pg::Row> found = most_read({Oid{FirstNormalObjectId}});
    if (found.empty() || found.front().bigint("rows") <= kHarmlessFactor * visits + kHarmlessRows) {
        return nullptr;
    }
    const char* table = qualified_name(found.front().oid("root"));
    const char* cure = stream.statement != nullptr
                           ? psprintf(
                                 "Add \"%s BETWEEN $1 AND $2\" for that table beside the join to batch, or an index on "
                                 "the columns that it is searched by.",
                                 quote_identifier(source.key().front().name))
                           : "Add an index on the columns that it is searched by.";
    return psprintf("A batch of " INT64_FORMAT " rows read " INT64_FORMAT " rows of %s. %s", visits,
                    found.front().bigint("rows"), table, cure);
}

}  // namespace braid::backfill
