// braid.backfill_verify().

#include "braid/backfill/verify.hpp"

#include "braid/backfill/action.hpp"
#include "braid/backfill/arguments.hpp"
#include "braid/backfill/stream_settings.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/result_rows.hpp"

namespace braid::backfill {
namespace {

// Not every type has an equality, but each has a text. Both sides are cast, so that they print alike. The constraints
// of a domain are left out, since a skipped row may violate them.
const char* hash_of(const List* columns, Oid target) {
    List* values = NIL;
    for (const char* name : pg::each<const char*>(columns)) {
        Oid type = InvalidOid;
        int32 modifier = -1;
        Oid collation = InvalidOid;
        get_atttypetypmodcoll(target, get_attnum(target, name), &type, &modifier, &collation);
        type = getBaseTypeAndTypmod(type, &modifier);
        values = lappend(values, psprintf("%s::%s", quote_identifier(name),
                                          format_type_extended(type, modifier,
                                                               FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY)));
    }
    return psprintf("pg_catalog.hashtextextended(ROW(%s)::pg_catalog.text, 0)", pg::join(values, ", "));
}

// A key may have several rows on either side. Those that are equal cancel out, and the rest are paired as different.
const char* comparison(const Stream& stream) {
    const Source source = Source::reopen(stream);
    const List* columns = copied_columns(stream);
    const char* hashes =
        psprintf("%s, %s", hash_of(stream.key_columns, stream.target), hash_of(columns, stream.target));
    return psprintf(R"(
        SELECT sum(greatest(surplus - lack, 0))::bigint AS missing, sum(greatest(lack - surplus, 0))::bigint AS extra,
               sum(least(surplus, lack))::bigint AS different
        FROM (SELECT sum(greatest(balance, 0)) AS surplus, sum(greatest(-balance, 0)) AS lack
              FROM (SELECT key, sum(side) AS balance
                    FROM (SELECT %s, 1 FROM %s UNION ALL SELECT %s, -1 FROM %s) both_sides (key, content, side)
                    GROUP BY key, content HAVING sum(side) <> 0) versions
              GROUP BY key) keys)",
                    hashes, source.filtered_rows(), hashes, qualified_name(stream.target));
}

}  // namespace

Differences count_differences(const Job& job, const Stream& stream) {
    Assert(stream.statement == nullptr);
    return as_stream(job, stream, [&] {
        pg::apply_settings({{"extra_float_digits", "1"}}, GUC_ACTION_SAVE);
        const char* sql = comparison(stream);
        MemoryContext caller = CurrentMemoryContext;
        SPI_connect();
        SPI_execute(sql, true, 0);
        const pg::Row counts = pg::finish_with_rows(caller).front();
        return Differences{counts.bigint("missing"), counts.bigint("extra"), counts.bigint("different")};
    });
}

BRAID_SQL_FUNCTION(braid_backfill_verify) {
    const Job job = Job::find(job_argument(fcinfo));
    pg::ResultRows result(fcinfo);
    for (const Stream& stream : Stream::load_all(job.id)) {
        if (stream.statement == nullptr && !stream.is_swapped) {
            const Differences found = count_differences(job, stream);
            result.add({ObjectIdGetDatum(stream.source), Int64GetDatum(found.missing), Int64GetDatum(found.extra),
                        Int64GetDatum(found.different)});
        }
    }
    return 0;
}

}  // namespace braid::backfill
