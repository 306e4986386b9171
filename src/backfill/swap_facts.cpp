#include "braid/backfill/swap_facts.hpp"

#include "braid/backfill/stream_settings.hpp"

namespace braid::backfill {
namespace {

constexpr const char* kFacts = R"(
    WITH tables AS (
        SELECT oid, oid::regclass::text AS name, relname, relnamespace, relkind, relowner, relacl, reltype,
            relispartition,
               relpersistence, relreplident, relrowsecurity, relforcerowsecurity,
               ARRAY(SELECT c.oid UNION SELECT relid FROM pg_partition_tree(c.oid)) AS tree,
               (SELECT inhparent FROM pg_inherits WHERE inhrelid = c.oid AND relispartition) AS parent
        FROM pg_class c WHERE oid IN ($1, $2)),
    s AS (SELECT * FROM tables WHERE oid = $1),
    t AS (SELECT * FROM tables WHERE oid = $2),
    attributes AS (
        SELECT attrelid, attname, attnum, atttypid, atttypmod, attcollation, attnotnull, attgenerated, attidentity,
            attacl,
               (SELECT pg_get_expr(adbin, adrelid) FROM pg_attrdef WHERE adrelid = attrelid AND adnum = attnum)
                   AS formula,
               pg_get_serial_sequence(attrelid::regclass::text, attname)::regclass AS sequence
        FROM pg_attribute WHERE attrelid IN ($1, $2) AND attnum > 0 AND NOT attisdropped),
    columns AS (
        SELECT a.*, quote_ident(a.attname) AS name, b AS new,
               (a.atttypid, a.atttypmod, a.attcollation) <> (b.atttypid, b.atttypmod, b.attcollation) AS is_changed,
               array_position('{int2, int4, int8}'::regtype[], a.atttypid)
                   < array_position('{int2, int4, int8}'::regtype[], b.atttypid) IS TRUE AS is_widened
        FROM attributes a LEFT JOIN attributes b ON b.attrelid = $2 AND b.attname = a.attname WHERE a.attrelid = $1),
    indexes AS (
        SELECT indexrelid, indrelid, indisunique, indisprimary, indisexclusion, indimmediate, indisreplident,
               indnullsnotdistinct, (SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conindid = indexrelid
                   AND contype = 'x') AS exclusion,
               pg_get_expr(indpred, indrelid) AS predicate,
               ARRAY(SELECT pg_get_indexdef(indexrelid, k, false) FROM generate_series(1, indnkeyatts) k) AS keys,
               EXISTS (SELECT FROM pg_constraint WHERE conindid = indexrelid AND conrelid = indrelid
                   AND contype <> 'f') AS is_constraint,
               substr(text, strpos(text, marker) + length(marker)) AS definition
        FROM pg_index, pg_get_indexdef(indexrelid) text, concat(' ', indrelid::regclass, ' USING ') marker
        WHERE indrelid IN ($1, $2, (SELECT parent FROM s)) AND indisvalid),
    foreign_keys AS (
        SELECT k.*, k.conrelid::regclass::text AS table_name, pg_get_constraintdef(k.oid) AS definition
        FROM s, pg_constraint k
        WHERE contype = 'f' AND conparentid = 0 AND ARRAY[conrelid, confrelid] && CASE WHEN s.relispartition
            THEN ARRAY(SELECT relid::oid FROM pg_partition_ancestors(s.parent)) ELSE ARRAY[s.oid] END),
    publications AS (
        SELECT p.oid, pubname, pubowner, pubviaroot, t.relkind = 'p' AND s.relkind <> 'p' AND NOT s.relispartition
            AND NOT pubviaroot AS needs_root,
               ARRAY(SELECT relid FROM pg_get_publication_tables(pubname)) AS tables
        FROM s, t, pg_publication p WHERE EXISTS (SELECT FROM pg_get_publication_tables(pubname)
            WHERE relid = ANY (s.tree))),
    surplus_grants AS (
        SELECT DISTINCT c.oid AS relid, CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS role,
            privilege_type
        FROM s, t JOIN pg_class c ON c.oid = ANY (t.tree), aclexplode(c.relacl)
        WHERE grantee NOT IN (c.relowner, s.relowner) AND (s.relrowsecurity
           OR NOT has_table_privilege(CASE grantee WHEN 0 THEN 'public' ELSE pg_get_userbyid(grantee) END, s.oid,
               privilege_type))),
    dependents AS (
        SELECT classid::regclass::text AS catalog, objid, refobjid, array_agg(refobjsubid::smallint) AS attnums,
               coalesce(ev_class, polrelid, tgrelid, conrelid, adrelid) AS "to",
               CASE rulename WHEN '_RETURN' THEN pg_describe_object('pg_class'::regclass, ev_class, 0)
                             ELSE pg_describe_object(classid, objid, 0) END AS name
        FROM s, pg_depend
        LEFT JOIN pg_rewrite r ON classid = r.tableoid AND r.oid = objid
        LEFT JOIN pg_policy p ON classid = p.tableoid AND p.oid = objid
        LEFT JOIN pg_trigger g ON classid = g.tableoid AND g.oid = objid
        LEFT JOIN pg_constraint k ON classid = k.tableoid AND k.oid = objid
        LEFT JOIN pg_attrdef d ON classid = d.tableoid AND d.oid = objid
        WHERE refclassid = 'pg_class'::regclass AND refobjid = ANY (s.tree) AND deptype IN ('n', 'a')
          AND coalesce(g.tgparentid, k.conparentid, 0) = 0 AND g.tgisinternal IS NOT TRUE
          AND g.tgfoid IS DISTINCT FROM 'braid.backfill_follow'::regproc
        GROUP BY 1, 2, 3, 5, 6)
)";

}  // namespace

std::span<pg::Row> query_about_swap(const Job& job, const Stream& stream, const char* query) {
    return with_exact_text([&] {
        return query_once(psprintf("%s %s", kFacts, query), {stream.source, stream.target, job.owner});
    });
}

}  // namespace braid::backfill
