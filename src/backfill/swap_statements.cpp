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
            WHEN octet_length(relname) < 60 AND to_regclass(format('%s.%I', relnamespace::regnamespace,
                relname || '_old')) IS NULL
             AND to_regtype(format('%s.%I', relnamespace::regnamespace, relname || '_old')) IS NULL
                 THEN relname || '_old'
            ELSE concat(left(relname, CASE WHEN octet_length(relname) = length(relname) THEN 48 ELSE 12 END), '_old_',
                oid)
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
        UNION ALL SELECT inhrelid, inhrelid::regclass::text FROM s, pg_inherits WHERE s.relispartition
            AND inhparent = $2),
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
    WHERE c.oid = ANY (t.tree) AND c.relowner <> s.relowner
    UNION ALL SELECT 5, format('ALTER TABLE %s ADD CONSTRAINT %I %s', t.name, conname, pg_get_constraintdef(old.oid))
    FROM t, pg_constraint old WHERE conrelid = $1 AND contype = 'c'
       AND conname NOT IN (SELECT conname FROM pg_constraint WHERE conrelid = $2))";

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
    UNION ALL SELECT 2, format('ALTER INDEX %s RENAME TO %I', new::regclass, relname)
        FROM twins JOIN old_names ON oid = old
    UNION ALL SELECT 3, format('ALTER TABLE %s RENAME TO %s', name, bare) FROM s JOIN old_names USING (oid)
    UNION ALL SELECT 4, format('ALTER TABLE %s RENAME TO %I', t.name, s.relname) FROM s, t)";

// The application keeps its sequence, whose new column must first be an identity if the old one was.
constexpr const char* kSequencesAndDefaults = R"(
    SELECT step, statement
    FROM s, columns c LEFT JOIN old_names o ON o.oid = sequence, format('ALTER TABLE %s ALTER %s ', s.name,
        c.name) alter_column,
         LATERAL (SELECT attidentity <> '' AS was_identity, (new).attidentity <> '' AS is_identity,
                         CASE attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END AS kind,
                         formula IS NOT NULL AND attgenerated = '' AND (new).attidentity = ''
                             AND ((new).formula IS NULL OR NOT is_changed OR sequence IS NOT NULL)
                                 AS takes_default) facts,
         LATERAL (VALUES
        (1, was_identity AND (new).formula IS NOT NULL, alter_column || 'DROP DEFAULT'),
        (1, takes_default AND formula IS DISTINCT FROM (new).formula, alter_column || 'SET DEFAULT ' || formula),
        (2, (was_identity OR takes_default) AND NOT is_identity
            AND (new).sequence IS NOT NULL, format('DROP SEQUENCE %s', (new).sequence)),
        (3, was_identity AND is_identity AND attidentity <> (new).attidentity,
            alter_column || 'SET GENERATED ' || kind),
        (3, was_identity AND NOT is_identity,
            alter_column || format('ADD GENERATED %s AS IDENTITY (SEQUENCE NAME %s)', kind, qualified)),
        (4, sequence IS NOT NULL, format('ALTER SEQUENCE %s OWNED BY %s.%s', sequence, s.name, c.name))) steps (step,
            applies, statement)
    WHERE applies)";

constexpr const char* kRowSecurity = R"(
    SELECT 1, format('ALTER TABLE %s %s ROW LEVEL SECURITY', heirs.name, mode)
    FROM s, heirs, unnest(ARRAY[CASE WHEN s.relrowsecurity THEN 'ENABLE' END, CASE WHEN s.relforcerowsecurity
        THEN 'FORCE' END]) mode
    WHERE mode IS NOT NULL
    UNION ALL SELECT 2, format('DROP POLICY %I ON %s', polname, s.name) FROM s, pg_policy
    WHERE polrelid = $2 AND polname IN (SELECT polname FROM pg_policy WHERE polrelid = $1)
    UNION ALL SELECT 3, concat(
        CASE WHEN polrelid = $1 THEN format('CREATE POLICY %I ON %s AS %s FOR %s TO %s', polname, polrelid::regclass,
            CASE WHEN polpermissive THEN 'PERMISSIVE' ELSE 'RESTRICTIVE' END,
            CASE polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE' WHEN 'd' THEN 'DELETE'
                ELSE 'ALL' END,
            (SELECT string_agg(CASE role WHEN 0 THEN 'PUBLIC' ELSE role::regrole::text END, ', ')
                FROM unnest(polroles) role))
        ELSE format('ALTER POLICY %I ON %s', polname, polrelid::regclass) END,
        ' USING (' || pg_get_expr(polqual, polrelid) || ')', ' WITH CHECK (' || pg_get_expr(polwithcheck,
            polrelid) || ')')
    FROM pg_policy WHERE oid IN (SELECT objid FROM dependents WHERE catalog = 'pg_policy'))";

constexpr const char* kCode = R"(
    SELECT 1, pg_get_functiondef(objid) FROM dependents WHERE catalog = 'pg_proc'
    UNION ALL SELECT 2, CASE rulename
        WHEN '_RETURN' THEN format('CREATE OR REPLACE VIEW %s%s AS%s', ev_class::regclass,
                                   ' WITH (' || array_to_string(reloptions, ', ') || ')',
                                       rtrim(pg_get_viewdef(ev_class), ';'))
        ELSE 'CREATE OR REPLACE' || rtrim(substr(pg_get_ruledef(r.oid), length('CREATE ')), ';') END
    FROM dependents JOIN pg_rewrite r ON catalog = 'pg_rewrite' AND r.oid = objid JOIN pg_class c ON c.oid = ev_class
    UNION ALL SELECT 3, pg_get_triggerdef(objid) FROM dependents WHERE catalog = 'pg_trigger'
    UNION ALL SELECT 4, format('ALTER TABLE %s %s %s %I', s.name,
                               CASE state WHEN 'D' THEN 'DISABLE' WHEN 'R' THEN 'ENABLE REPLICA'
                                   ELSE 'ENABLE ALWAYS' END, kind, own.name)
    FROM s, (SELECT oid, 'TRIGGER', tgname, tgenabled FROM pg_trigger WHERE tgrelid = $1
             UNION ALL SELECT oid, 'RULE', rulename, ev_enabled FROM pg_rewrite
                 WHERE ev_class = $1) own (oid, kind, name, state)
    WHERE state <> 'O' AND own.oid IN (SELECT objid FROM dependents))";

constexpr const char* kForeignKeys = R"(
    SELECT 1, format('ALTER TABLE %s ADD CONSTRAINT %I %s', table_name, conname, definition) FROM foreign_keys)";

// Subscribers know the table by its name, so its partitions are published under that.
constexpr const char* kReplication = R"(
    SELECT 1, format('ALTER TABLE %s REPLICA IDENTITY %s', new_tree.name, CASE s.relreplident WHEN 'f' THEN 'FULL'
        ELSE 'NOTHING' END)
    FROM s, new_tree WHERE s.relreplident IN ('f', 'n') AND NOT (s.relispartition AND relid = $2)
    UNION ALL SELECT 1, format('ALTER TABLE %s REPLICA IDENTITY USING INDEX %I', new_tree.name,
                               CASE WHEN indexrelid = new THEN o.relname ELSE c.relname END)
    FROM s, twins JOIN old_names o ON o.oid = old, pg_index JOIN pg_class c ON c.oid = indexrelid JOIN new_tree
        ON relid = indrelid
    WHERE twins.indisreplident AND indexrelid IN (SELECT new UNION SELECT relid FROM pg_partition_tree(new))
      AND NOT (s.relispartition AND indrelid = $2)
    UNION ALL SELECT 2, format('ALTER PUBLICATION %I SET (publish_via_partition_root = true)', pubname)
    FROM publications WHERE needs_root
    UNION ALL SELECT 3, format('ALTER PUBLICATION %I ADD TABLE ONLY %s%s%s', pubname, s.name,
                               (SELECT ' (' || string_agg(name, ', ') || ')' FROM columns WHERE attnum = ANY (prattrs)),
                               ' WHERE (' || pg_get_expr(prqual, prrelid) || ')')
    FROM s, pg_publication_rel JOIN pg_publication p ON p.oid = prpubid WHERE prrelid = $1)";

constexpr const char* kComments = R"(
    SELECT 1, format('COMMENT ON %s %s IS %L', CASE type WHEN 'table column' THEN 'COLUMN' WHEN 'table constraint'
        THEN 'CONSTRAINT'
                     ELSE upper(type) END, identity, description)
    FROM s, pg_description, pg_identify_object(classoid, objoid, objsubid)
    WHERE (classoid, objoid) IN (
        SELECT 'pg_class'::regclass, $1 WHERE NOT s.relispartition
        UNION ALL SELECT 'pg_class'::regclass, old FROM twins WHERE NOT s.relispartition
        UNION ALL SELECT catalog::regclass, objid FROM dependents
            WHERE catalog IN ('pg_trigger', 'pg_policy', 'pg_rewrite') AND "to" = $1
        UNION ALL SELECT 'pg_constraint'::regclass, oid FROM foreign_keys
        UNION ALL SELECT tableoid, oid FROM pg_constraint WHERE conrelid = $1 AND NOT s.relispartition
           AND (contype = 'c' OR contype <> 'f' AND conindid IN (SELECT old FROM twins JOIN indexes ON indexrelid = new
               WHERE is_constraint))))";

// Last, because the owner may have taken some from itself. A partition, which can be read by its own name, keeps only
// what the source allows. A grantor's own grant comes earlier in the list.
constexpr const char* kGrants = R"(
    SELECT DISTINCT 0, format('REVOKE ALL ON %s FROM %s CASCADE', heirs.name, CASE grantee
        WHEN 0 THEN 'PUBLIC' WHEN c.relowner THEN s.relowner::regrole::text ELSE grantee::regrole::text END)
    FROM s, heirs JOIN pg_class c USING (oid), LATERAL (
        SELECT (aclexplode(coalesce(c.relacl, acldefault('r', c.relowner)))).grantee
        UNION SELECT (aclexplode(attacl)).grantee FROM pg_attribute WHERE attrelid = c.oid) holders
    WHERE grantee NOT IN (c.relowner, s.relowner) OR s.relacl IS NOT NULL
    UNION ALL SELECT 0, format('REVOKE %s ON %s FROM %s CASCADE', string_agg(privilege_type, ', '), relid::regclass,
        role)
    FROM surplus_grants WHERE relid <> $2 AND relid NOT IN (SELECT oid FROM heirs) GROUP BY relid, role
    UNION ALL SELECT min(place), format('GRANT %s ON %s TO %s%s%s', string_agg(privilege_type || columns, ', '),
        heirs.name,
        CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, CASE WHEN is_grantable
            THEN ' WITH GRANT OPTION' END,
        CASE WHEN grantor <> s.relowner AND has_schema_privilege(grantor, c.relnamespace, 'USAGE')
            THEN ' GRANTED BY ' || grantor::regrole END)
    FROM s, heirs JOIN pg_class c USING (oid), (
        SELECT row_number() OVER () AS place, * FROM (
            SELECT '' AS columns, (aclexplode(relacl)).* FROM s
            UNION ALL SELECT format(' (%s)', name), (aclexplode(attacl)).* FROM columns) listed) grants
    GROUP BY heirs.name, c.relnamespace, s.relowner, columns = '', grantor, grantee, is_grantable)";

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
