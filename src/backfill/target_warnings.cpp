#include "braid/backfill/target_warnings.hpp"

#include "braid/backfill/source.hpp"

namespace braid::backfill {
namespace {

// As the current role.
int64 highest_value(const Stream& stream, const char* column) {
    MemoryContext caller = CurrentMemoryContext;
    SPI_connect();
    SPI_execute(psprintf("SELECT pg_catalog.max(%s)::pg_catalog.int8 AS id FROM %s", quote_identifier(column),
                         qualified_name(stream.source)),
                false, 0);
    return pg::finish_with_rows(caller).front().bigint("id");
}

}  // namespace

// Without an index, finding the highest value would take a scan. The source's own sequence then stands in for it.
// A swap moves that sequence, so a mirror has nothing to warn of.
pg::Value highest_ids_to_copy(const Stream& stream) {
    if (stream.statement != nullptr || (stream.is_mirror && get_rel_relispartition(stream.source))) {
        return pg::Value::null();
    }
    const std::span<pg::Row> columns = query_once(R"(
        SELECT s.attname::text AS name, pg_sequence_last_value(own) AS last_value,
               s.atttypid = ANY ('{int2, int4, int8}'::regtype[]) AND EXISTS (
                   SELECT FROM pg_index WHERE indrelid = $1 AND indkey[0] = s.attnum AND indpred IS NULL) AS is_indexed
        FROM pg_attribute s JOIN pg_attribute t ON t.attrelid = $2 AND t.attname = s.attname,
             pg_get_serial_sequence($1::regclass::text, s.attname) own
        WHERE s.attrelid = $1 AND s.attnum > 0 AND NOT s.attisdropped AND NOT t.attisdropped AND (own IS NULL OR NOT $3)
          AND pg_get_serial_sequence($2::regclass::text, t.attname) IS NOT NULL)",
                                                  {stream.source, stream.target, stream.is_mirror});
    StringInfo json = makeStringInfo();
    for (const pg::Row& column : columns) {
        appendStringInfoString(json, json->len > 0 ? ", " : "");
        escape_json(json, column.string("name"));
        appendStringInfo(json, ": " INT64_FORMAT,
                         column.flag("is_indexed") ? highest_value(stream, column.string("name"))
                                                   : std::max<int64>(column.bigint("last_value"), 1));
    }
    return {JSONBOID, DirectFunctionCall1(jsonb_in, CStringGetDatum(psprintf("{%s}", json->data)))};
}

void warn_about_target(RowKey stream) {
    if (!read_row(stream).value_or(pg::Row{}).datum("trigger_events")) {
        return;  // the extension has not been updated
    }
    for (const pg::Row& warning : query_once(R"(
             SELECT problem, cure FROM braid.backfill_streams s, braid.backfill_warnings(s)
             WHERE job = $1 AND number = $2)",
                                             {stream.job, stream.stream})) {
        ereport(WARNING, errmsg("%s", warning.string("problem")), errhint("%s", warning.string("cure")));
    }
}

}  // namespace braid::backfill
