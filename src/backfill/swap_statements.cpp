// The DDL of a swap. Each query gives statements, which run in the order of its first column.
// From the renaming on, the source's name means the new table, so definitions are repeated as the server prints them.

#include "braid/backfill/swap_facts.hpp"

#include "braid/pg/nodes.hpp"

namespace braid::backfill {
namespace {

// old_names:  what a relation is called once it has given up its name
// twins:      an index of the source, and the target's that inherits its name
// heirs:      the tables that take the source's place, by the names that they then have
constexpr const char* kNames = R"(,
    old_names AS (
        SELECT oid, relname, quote_ident(old) AS bare, format('%s.%I', relnamespace::regnamespace, old) AS qualified
        FROM pg_class c, LATERAL (SELECT CASE
            WHEN octet_length(relname) < 60 AND to_regclass(format('%s.%I', relnamespace::regnamespace, relname || '_old')) IS NULL
             AND to_regtype(format('%s.%I', relnamespace::regnamespace, relname || '_old')) IS NULL THEN relname || '_old'
            ELSE concat(left(relname, CASE WHEN octet_length(relname) = length(relname) THEN 48 ELSE 12 END), '_old_', oid)
            END) free (old)
        WHERE oid IN (SELECT $1 UNION SELECT indexrelid FROM indexes UNION SELECT sequence FROM columns)),
    kinds AS (
        SELECT *, row_number() OVER (PARTITION BY indrelid, kind ORDER BY indexrelid) AS number
        FROM indexes, concat(CASE WHEN indisprimary THEN 'primary' ELSE indisunique || definition END) kind),
    twins AS (
        SELECT old.indexrelid AS old, new.indexrelid AS new, old.indisreplident
        FROM kinds old JOIN kinds new USING (kind, number) WHERE old.indrelid = $1 AND new.indrelid = $2),
    heirs AS (
        SELECT t.oid, s.name FROM s, t WHERE NOT s.relispartition
        UNION ALL SELECT inhrelid, inhrelid::regclass::text FROM s, pg_inherits WHERE s.relispartition AND inhparent = $2),
    new_tree AS (
        SELECT relid, coalesce(heirs.name, relid::regclass::text) AS name
        FROM t, unnest(t.tree) relid LEFT JOIN heirs ON heirs.oid = relid)
)";

constexpr const char* kLetGo = R"(
    SELECT 1, format('DROP TRIGGER %I ON %s', tgname, tgrelid::regclass) FROM s, pg_trigger
    WHERE tgfoid = 'braid.backfill_follow'::regproc AND tgrelid = ANY (s.tree) AND tgparentid = 0
    UNION ALL SELECT 2, format('ALTER TABLE %s DROP CONSTRAINT %I', table_name, conname) FROM foreign_keys
    UNION ALL SELECT 3, format('ALTER PUBLICATION %I DROP TABLE %s', pubname, prrelid::regclass)
    FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid WHERE prrelid = $1
    UNION ALL SELECT 4, format('ALTER TABLE %s OWNER TO %s', c.oid::regclass, s.relowner::regrole) FROM s, t, pg_class c
    WHERE c.oid = ANY (t.tree) AND c.relowner <> s.relowner)";

// The default partition comes last, or it would be scanned for the rows of each of the others.
constexpr const char* kTakePartitionsPlace = R"(
    SELECT 1, format('ALTER TABLE %s DETACH PARTITION %s', parent::regclass, name) FROM s
    UNION ALL SELECT 2, format('ALTER TABLE %s RENAME TO %s', name, bare) FROM s JOIN old_names USING (oid)
    UNION ALL SELECT 3, format('ALTER TABLE %s DETACH PARTITION %s', t.name, heirs.name) FROM t, heirs
    UNION ALL SELECT CASE bound WHEN 'DEFAULT' THEN 5 ELSE 4 END,
                     format('ALTER TABLE %s ATTACH PARTITION %s %s', s.parent::regclass, heirs.name, bound)
    FROM s, heirs JOIN pg_class c USING (oid), pg_get_expr(c.relpartbound, c.oid) bound
    UNION ALL SELECT 6, format('DROP TABLE %s', name) FROM t)";

constexpr const char* kTakeTablesPlace = R"(
    SELECT 1, format('ALTER INDEX %s RENAME TO %s', old::regclass, bare) FROM twins JOIN old_names ON oid = old
    UNION ALL SELECT 2, format('ALTER INDEX %s RENAME TO %I', new::regclass, relname) FROM twins JOIN old_names ON oid = old
    UNION ALL SELECT 3, format('ALTER TABLE %s RENAME TO %s', name, bare) FROM s JOIN old_names USING (oid)
    UNION ALL SELECT 4, format('ALTER TABLE %s RENAME TO %I', t.name, s.relname) FROM s, t
    UNION ALL SELECT 5, format('ALTER TABLE %s ADD CONSTRAINT %I %s', s.name, conname, pg_get_constraintdef(old.oid))
    FROM s, pg_constraint old WHERE conrelid = $1 AND contype = 'c' AND NOT EXISTS (
        SELECT FROM pg_constraint WHERE conrelid = $2
           AND (conname = old.conname OR pg_get_constraintdef(oid) = pg_get_constraintdef(old.oid))))";

// An identity's sequence cannot change tables, so it is made again. A limit that was its type's own is left out, since
// the column may have become wider.
constexpr const char* kSequencesAndDefaults = R"(
    SELECT step, statement
    FROM s, columns c LEFT JOIN old_names o ON o.oid = sequence LEFT JOIN pg_sequence q ON seqrelid = sequence,
         format('ALTER TABLE %s ALTER %s ', s.name, c.name) alter_column,
         LATERAL (SELECT attidentity <> '' AS was_identity, (new).attidentity <> '' AS is_identity,
                         (new).attidentity = '' AND (new).sequence IS NOT NULL AND coalesce(formula, nullif(attidentity::text, '')) IS NOT NULL
                             AS drops_own_sequence) facts,
         LATERAL (VALUES
        (1, was_identity, format('ALTER SEQUENCE %s RENAME TO %s', sequence, bare)),
        (2, was_identity AND (is_identity OR (new).formula IS NOT NULL),
            alter_column || CASE WHEN is_identity THEN 'DROP IDENTITY' ELSE 'DROP DEFAULT' END),
        (2, formula IS NOT NULL AND attgenerated = '' AND NOT is_identity AND ((new).formula IS NULL OR drops_own_sequence),
            alter_column || 'SET DEFAULT ' || formula),
        (3, drops_own_sequence, format('DROP SEQUENCE %s', (new).sequence)),
        (4, was_identity, alter_column || format(
            'ADD GENERATED %s AS IDENTITY (SEQUENCE NAME %s START %s INCREMENT %s CACHE %s%s%s%s)',
            CASE attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END, sequence, seqstart, seqincrement, seqcache,
            CASE WHEN seqmin NOT IN (-32768, -2147483648, -9223372036854775808) OR seqincrement > 0 THEN ' MINVALUE ' || seqmin END,
            CASE WHEN seqmax NOT IN (32767, 2147483647, 9223372036854775807) OR seqincrement < 0 THEN ' MAXVALUE ' || seqmax END,
            CASE WHEN seqcycle THEN ' CYCLE' END)),
        (5, sequence IS NOT NULL AND (was_identity OR is_identity), format(
            'SELECT setval(pg_get_serial_sequence(%L, %L), last_value, is_called) FROM %s', s.name, attname,
            CASE WHEN was_identity THEN qualified ELSE sequence::text END)),
        (5, sequence IS NOT NULL AND NOT (was_identity OR is_identity), format(
            'ALTER SEQUENCE %s%s OWNED BY %s.%s', sequence, CASE WHEN is_widened THEN ' AS ' || (new).atttypid::regtype END,
            s.name, c.name))) steps (step, applies, statement)
    WHERE applies)";

constexpr const char* kRowSecurity = R"(
    SELECT 1, format('ALTER TABLE %s %s ROW LEVEL SECURITY', heirs.name, mode)
    FROM s, heirs, unnest(ARRAY[CASE WHEN s.relrowsecurity THEN 'ENABLE' END, CASE WHEN s.relforcerowsecurity THEN 'FORCE' END]) mode
    WHERE mode IS NOT NULL
    UNION ALL SELECT 2, format('DROP POLICY %I ON %s', polname, s.name) FROM s, pg_policy
    WHERE polrelid = $2 AND polname IN (SELECT polname FROM pg_policy WHERE polrelid = $1)
    UNION ALL SELECT 3, concat(
        CASE WHEN polrelid = $1 THEN format('CREATE POLICY %I ON %s AS %s FOR %s TO %s', polname, polrelid::regclass,
            CASE WHEN polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
            CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE' WHEN 'd' THEN 'DELETE' ELSE 'ALL' END,
            (SELECT string_agg(CASE role WHEN 0 THEN 'PUBLIC' ELSE role::regrole::text END, ', ') FROM unnest(polroles) role))
        ELSE format('ALTER POLICY %I ON %s', polname, polrelid::regclass) END,
        ' USING (' || pg_get_expr(polqual, polrelid) || ')', ' WITH CHECK (' || pg_get_expr(polwithcheck, polrelid) || ')')
    FROM pg_policy WHERE oid IN (SELECT objid FROM dependents WHERE catalog = 'pg_policy'))";

constexpr const char* kCode = R"(
    SELECT 1, pg_get_functiondef(objid) FROM dependents WHERE catalog = 'pg_proc'
    UNION ALL SELECT 2, CASE rulename
        WHEN '_RETURN' THEN format('CREATE OR REPLACE VIEW %s%s AS%s', ev_class::regclass,
                                   ' WITH (' || array_to_string(reloptions, ', ') || ')', rtrim(pg_get_viewdef(ev_class), ';'))
        ELSE 'CREATE OR REPLACE' || rtrim(substr(pg_get_ruledef(r.oid), length('CREATE ')), ';') END
    FROM dependents JOIN pg_rewrite r ON catalog = 'pg_rewrite' AND r.oid = objid JOIN pg_class c ON c.oid = ev_class
    UNION ALL SELECT 3, pg_get_triggerdef(objid) FROM dependents WHERE catalog = 'pg_trigger'
    UNION ALL SELECT 4, format('ALTER TABLE %s %s %s %I', s.name,
                               CASE state WHEN 'D' THEN 'DISABLE' WHEN 'R' THEN 'ENABLE REPLICA' ELSE 'ENABLE ALWAYS' END, kind, own.name)
    FROM s, (SELECT oid, 'TRIGGER', tgname, tgenabled FROM pg_trigger WHERE tgrelid = $1
             UNION ALL SELECT oid, 'RULE', rulename, ev_enabled FROM pg_rewrite WHERE ev_class = $1) own (oid, kind, name, state)
    WHERE state <> 'O' AND own.oid IN (SELECT objid FROM dependents))";

constexpr const char* kForeignKeys = R"(
    SELECT 1, format('ALTER TABLE %s ADD CONSTRAINT %I %s', table_name, conname, definition) FROM foreign_keys k
    WHERE k.conrelid <> $1 OR NOT EXISTS (
        SELECT FROM pg_constraint WHERE conrelid = $2 AND conparentid = 0 AND pg_get_constraintdef(oid) = k.definition))";

// Subscribers know the table by its name, so its partitions are published under that.
constexpr const char* kReplication = R"(
    SELECT 1, format('ALTER TABLE %s REPLICA IDENTITY FULL', new_tree.name) FROM s, new_tree
    WHERE s.relreplident = 'f' AND NOT (s.relispartition AND relid = $2)
    UNION ALL SELECT 1, format('ALTER TABLE %s REPLICA IDENTITY USING INDEX %I', new_tree.name,
                               CASE WHEN indexrelid = new THEN o.relname ELSE c.relname END)
    FROM s, twins JOIN old_names o ON o.oid = old, pg_index JOIN pg_class c ON c.oid = indexrelid JOIN new_tree ON relid = indrelid
    WHERE twins.indisreplident AND indexrelid IN (SELECT new UNION SELECT relid FROM pg_partition_tree(new))
      AND NOT (s.relispartition AND indrelid = $2)
    UNION ALL SELECT step, statement FROM s, t, pg_publication_rel JOIN pg_publication p ON p.oid = prpubid, LATERAL (VALUES
        (2, t.relkind = 'p' AND s.relkind <> 'p' AND NOT pubviaroot,
            format('ALTER PUBLICATION %I SET (publish_via_partition_root = true)', pubname)),
        (3, true, format('ALTER PUBLICATION %I ADD TABLE ONLY %s%s%s', pubname, s.name,
                         (SELECT ' (' || string_agg(name, ', ') || ')' FROM columns WHERE attnum = ANY (prattrs)),
                         ' WHERE (' || pg_get_expr(prqual, prrelid) || ')'))) steps (step, applies, statement)
    WHERE prrelid = $1 AND applies)";

constexpr const char* kComments = R"(
    SELECT 1, format('COMMENT ON %s %s IS %L', CASE type WHEN 'table column' THEN 'COLUMN' WHEN 'table constraint' THEN 'CONSTRAINT'
                     ELSE upper(type) END, identity, description)
    FROM s, pg_description, pg_identify_object(classoid, objoid, objsubid)
    WHERE (classoid, objoid) IN (
        SELECT 'pg_class'::regclass, $1 WHERE NOT s.relispartition
        UNION ALL SELECT 'pg_class'::regclass, old FROM twins WHERE NOT s.relispartition
        UNION ALL SELECT 'pg_class'::regclass, sequence FROM columns WHERE attidentity <> '' AND NOT s.relispartition
        UNION ALL SELECT catalog::regclass, objid FROM dependents WHERE catalog IN ('pg_trigger', 'pg_policy', 'pg_rewrite') AND "to" = $1
        UNION ALL SELECT 'pg_constraint'::regclass, oid FROM foreign_keys k
        WHERE k.conrelid <> $1 OR NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = $2 AND conname <> k.conname AND pg_get_constraintdef(oid) = k.definition)
        UNION ALL SELECT tableoid, oid FROM pg_constraint k WHERE conrelid = $1 AND NOT s.relispartition AND CASE contype
            WHEN 'c' THEN NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = $2 AND conname <> k.conname
                                         AND pg_get_constraintdef(oid) = pg_get_constraintdef(k.oid))
            WHEN 'f' THEN false
            ELSE conindid IN (SELECT old FROM twins JOIN indexes ON indexrelid = new WHERE is_constraint) END))";

// Last, because the owner may have taken some from itself.
constexpr const char* kGrants = R"(
    WITH grants AS (
        SELECT 'TABLE ' || heirs.name AS object, '' AS columns, s.relacl AS acl FROM s, heirs
        UNION ALL SELECT 'TABLE ' || heirs.name, format(' (%s)', columns.name), attacl FROM columns, heirs
        UNION ALL SELECT 'SEQUENCE ' || sequence, '', c.relacl FROM s, columns JOIN pg_class c ON c.oid = sequence
        WHERE attidentity <> '' AND NOT s.relispartition)
    SELECT DISTINCT 1, format('REVOKE ALL ON TABLE %s FROM %s CASCADE', heirs.name, CASE grantee
        WHEN 0 THEN 'PUBLIC' WHEN c.relowner THEN s.relowner::regrole::text ELSE grantee::regrole::text END)
    FROM s, heirs JOIN pg_class c USING (oid), LATERAL (
        SELECT (aclexplode(coalesce(c.relacl, acldefault('r', c.relowner)))).grantee
        UNION SELECT (aclexplode(attacl)).grantee FROM pg_attribute WHERE attrelid = c.oid) holders
    WHERE grantee NOT IN (c.relowner, s.relowner) OR s.relacl IS NOT NULL
    UNION ALL SELECT 2, format('GRANT %s ON %s TO %s%s', string_agg(DISTINCT privilege_type || columns, ', '), object,
                               CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
                               CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END)
    FROM grants, aclexplode(acl) GROUP BY object, grantee, is_grantable)";

}  // namespace

List* swap_statements(const Job& job, const Stream& stream) {
    List* statements = NIL;
    const auto add = [&](std::initializer_list<const char*> queries) {
        for (const char* query : queries) {
            const char* sql = psprintf("%s SELECT * FROM (%s) statements (step, text) ORDER BY 1, 2", kNames, query);
            for (const pg::Row& row : query_about_swap(job, stream, sql)) {
                statements = lappend(statements, pstrdup(row.string("text")));
            }
        }
    };
    if (get_rel_relispartition(stream.source)) {
        add({kLetGo, kTakePartitionsPlace});
    } else {
        add({kLetGo, kTakeTablesPlace, kSequencesAndDefaults, kCode});
    }
    add({kRowSecurity, kForeignKeys, kReplication, kComments, kGrants});
    return statements;
}

}  // namespace braid::backfill
