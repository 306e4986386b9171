// Why a table cannot be mirrored and swapped. Each query gives whole sentences.

#include "braid/backfill/mirror.hpp"
#include "braid/backfill/source.hpp"
#include "braid/backfill/swap_facts.hpp"
#include "braid/backfill/table_marks.hpp"
#include "braid/pg/catalog.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/subtransaction.hpp"

namespace braid::backfill {
namespace {

constexpr const char* kTables = R"(
    SELECT 'The target is a partition, or a part of the source.' FROM s, t WHERE t.relispartition OR t.tree && s.tree
        OR t.oid IN (SELECT relid FROM pg_partition_ancestors(s.oid))
    UNION ALL SELECT format('The target is not in schema %s.', s.relnamespace::regnamespace) FROM s, t
    WHERE NOT s.relispartition AND s.relnamespace <> t.relnamespace
    UNION ALL SELECT format('Table %s is not an ordinary heap table.', c.oid::regclass) FROM s, t, pg_class c
    WHERE c.oid = ANY (s.tree || t.tree) AND c.relkind <> 'p'
      AND c.relam <> (SELECT oid FROM pg_am WHERE amname = 'heap')
    UNION ALL SELECT format('Table %s is not logged.', c.oid::regclass) FROM s, t, pg_class c
    WHERE c.oid = ANY (t.tree) AND c.relpersistence NOT IN ('p', s.relpersistence)
    UNION ALL SELECT format('Table %s inherits from %s.', inhrelid::regclass, inhparent::regclass)
    FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid WHERE NOT relispartition
        AND ARRAY[inhrelid, inhparent] && ARRAY[$1, $2]
    UNION ALL SELECT format('The target has %s. The swap brings the source''s.', pg_describe_object(tableoid, oid, 0))
    FROM (SELECT tableoid, oid, tgrelid FROM pg_trigger WHERE NOT tgisinternal AND tgparentid = 0
          UNION ALL SELECT tableoid, oid, ev_class FROM pg_rewrite WHERE rulename <> '_RETURN'
          UNION SELECT tableoid, oid, unnest(ARRAY[conrelid, confrelid]) FROM pg_constraint WHERE contype = 'f'
              AND conparentid = 0) own (tableoid, oid, relid)
    WHERE relid IN (SELECT unnest(tree) FROM t)
    UNION ALL SELECT format('Table %s is filled by a subscription.', srrelid::regclass) FROM s, pg_subscription_rel
    WHERE srrelid = ANY (s.tree)
    UNION ALL SELECT 'The source has a security label.' FROM pg_seclabel WHERE classoid = 'pg_class'::regclass
        AND objoid = $1
    UNION ALL SELECT 'The source belongs to an extension.' FROM pg_depend
    WHERE classid = 'pg_class'::regclass AND objid = $1 AND deptype = 'e')";

constexpr const char* kPrivileges = R"(
    SELECT format('The job''s owner does not own %s.', pg_describe_object(tableoid, oid, 0)) FROM (
        SELECT tableoid, oid, relowner FROM pg_class WHERE oid IN (
            SELECT unnest(s.tree || t.tree || s.parent) FROM s, t UNION SELECT "to" FROM dependents
                UNION SELECT conrelid FROM foreign_keys)
        UNION SELECT tableoid, oid, proowner FROM pg_proc WHERE oid IN (SELECT objid FROM dependents
            WHERE catalog = 'pg_proc')
        UNION SELECT tableoid, oid, pubowner FROM pg_publication
        WHERE oid IN (SELECT prpubid FROM pg_publication_rel WHERE prrelid = $1 UNION SELECT oid FROM publications
            WHERE needs_root)) owned (tableoid, oid, owner)
    WHERE NOT pg_has_role($3, owner, 'USAGE')
    UNION ALL SELECT format('The job''s owner lacks REFERENCES on %s.', confrelid::regclass) FROM foreign_keys
    WHERE EXISTS (SELECT FROM unnest(confkey) k WHERE NOT has_column_privilege($3, confrelid, k, 'REFERENCES'))
    UNION ALL SELECT format('The job''s owner lacks EXECUTE on %s.', tgfoid::regprocedure) FROM s, pg_trigger
    WHERE tgrelid IN (s.oid, s.parent) AND NOT tgisinternal AND NOT has_function_privilege($3, tgfoid, 'EXECUTE')
    UNION ALL SELECT format('The job''s owner lacks CREATE in schema %s.', relnamespace::regnamespace) FROM pg_class
    WHERE (oid = $1 OR relkind = 'v' AND oid IN (SELECT "to" FROM dependents))
        AND NOT has_schema_privilege($3, relnamespace, 'CREATE'))";

constexpr const char* kColumns = R"(
    SELECT format(CASE WHEN (new).attnum IS NULL THEN 'The target has no column %s.'
                       WHEN attgenerated <> (new).attgenerated
                         OR attgenerated <> '' AND formula <> (new).formula
                             AND true <> ALL (SELECT is_changed FROM columns)
                           THEN 'Column %s is not generated alike in both tables.'
                       WHEN attnotnull AND NOT (new).attnotnull THEN 'Column %s is NOT NULL only in the source.'
                       WHEN is_changed AND s.relispartition THEN 'Column %s has another type in the target.' END,
                           columns.name)
    FROM s, columns
    UNION ALL SELECT format('The source has no value for column %I.', attname) FROM s, attributes
    WHERE attrelid = $2 AND attname NOT IN (SELECT attname FROM columns)
      AND (s.relispartition OR attnotnull AND formula IS NULL AND attidentity = '')
    UNION ALL SELECT format('Column %s changes its type, but %s uses it.', columns.name, d.name)
    FROM columns JOIN dependents d ON refobjid = $1 AND attnum = ANY (attnums)
    LEFT JOIN pg_constraint k ON catalog = 'pg_constraint' AND k.oid = objid
    WHERE is_changed AND (catalog IN ('pg_rewrite', 'pg_proc') OR NOT is_widened AND (
        catalog IN ('pg_policy', 'pg_trigger', 'pg_publication_rel') OR contype = 'f' OR contype = 'c'
        AND conname NOT IN (SELECT conname FROM pg_constraint WHERE conrelid = $2))))";

constexpr const char* kConstraints = R"(
    SELECT format('The target has no index that takes the place of %s.', old.indexrelid::regclass) FROM indexes old
    WHERE indrelid = $1 AND (indisunique OR indisexclusion) AND NOT EXISTS (
        SELECT FROM indexes new WHERE indrelid = $2 AND indisunique = old.indisunique
           AND keys @> old.keys AND (predicate IS NULL OR predicate = old.predicate)
               AND indimmediate <= old.indimmediate
           AND indnullsnotdistinct >= old.indnullsnotdistinct AND exclusion IS NOT DISTINCT FROM old.exclusion)
    UNION ALL SELECT format('Constraint %I is not the same in both tables.', conname)
    FROM pg_constraint old JOIN pg_constraint new USING (conname, contype)
    WHERE old.conrelid = $1 AND new.conrelid = $2 AND contype = 'c'
        AND pg_get_expr(old.conbin, $1) <> pg_get_expr(new.conbin, $2)
      AND NOT old.conkey && ARRAY(SELECT attnum FROM columns WHERE is_changed)
    UNION ALL SELECT format('Foreign key %I of %s needs a unique key of the target on (%s).', conname, table_name,
                            array_to_string(old.keys, ', '))
    FROM foreign_keys JOIN indexes old ON indexrelid = conindid WHERE confrelid = $1 AND NOT EXISTS (
        SELECT FROM indexes WHERE indrelid = $2 AND indisunique AND indimmediate AND predicate IS NULL
           AND keys @> old.keys AND keys <@ old.keys)
    UNION ALL SELECT format('A partitioned table cannot have constraint %I as it is.', conname) FROM t, pg_constraint
    WHERE conrelid = $1 AND t.relkind = 'p' AND (contype = 'c' AND connoinherit
        OR contype = 'f' AND NOT convalidated AND current_setting('server_version_num')::int < 180000)
    UNION ALL SELECT format('A partitioned table cannot have trigger %I, which has a transition table.', tgname)
    FROM t, pg_trigger WHERE tgrelid = $1 AND t.relkind = 'p' AND tgtype & 1 = 1
        AND coalesce(tgoldtable, tgnewtable) IS NOT NULL)";

constexpr const char* kDependents = R"(
    SELECT format('The swap cannot move %s.', d.name) FROM s, dependents d LEFT JOIN pg_class c ON c.oid = "to"
    LEFT JOIN pg_constraint k ON catalog = 'pg_constraint' AND k.oid = objid
    WHERE CASE WHEN catalog IN ('pg_class', 'pg_statistic_ext') THEN false
               WHEN catalog IN ('pg_attrdef', 'pg_constraint')
                   AND contype IS DISTINCT FROM 'f' THEN "to" <> ALL (s.tree)
               WHEN refobjid <> s.oid OR s.relispartition THEN true
               WHEN catalog = 'pg_trigger' THEN "to" <> s.oid
               WHEN catalog = 'pg_rewrite' THEN c.relkind = 'm' OR c.relpersistence = 't'
               ELSE catalog NOT IN ('pg_constraint', 'pg_policy', 'pg_proc', 'pg_publication_rel') END
    UNION ALL SELECT format('The swap cannot move %s, which uses the source''s row type.',
        pg_describe_object(classid, objid, objsubid))
    FROM s JOIN pg_type y ON y.oid = s.reltype, pg_depend
    WHERE refclassid = 'pg_type'::regclass AND refobjid IN (y.oid, y.typarray) AND deptype = 'n'
    UNION ALL SELECT format('The target has another primary key, but %s groups by the source''s.',
        pg_describe_object(classid, objid, 0))
    FROM pg_constraint k JOIN indexes old ON indexrelid = conindid, pg_depend
    WHERE conrelid = $1 AND contype = 'p' AND refclassid = k.tableoid AND refobjid = k.oid AND deptype = 'n'
      AND NOT EXISTS (SELECT FROM indexes WHERE indrelid = $2 AND indisprimary AND keys <@ old.keys))";

constexpr const char* kPublications = R"(
    SELECT format('Publication %I needs publish_via_partition_root, which would change its other partitioned tables.',
        pubname)
    FROM t, publications WHERE needs_root AND EXISTS (
        SELECT FROM pg_class WHERE oid = ANY (tables) AND relispartition AND oid <> ALL (t.tree))
    UNION ALL SELECT format('Publication %I would lack the target''s replica identity.', pubname)
    FROM s, pg_publication_rel r JOIN pg_publication p ON p.oid = prpubid, indexes old
    WHERE prrelid = $1 AND (pubupdate OR pubdelete) AND old.indrelid = $1
      AND CASE s.relreplident WHEN 'd' THEN old.indisprimary WHEN 'i' THEN old.indisreplident END AND NOT EXISTS (
        SELECT FROM indexes WHERE indrelid = $2
           AND CASE s.relreplident WHEN 'd' THEN indisprimary ELSE definition = old.definition END
           AND (prattrs IS NULL OR keys <@ ARRAY(SELECT name FROM columns WHERE attnum = ANY (prattrs)))))";

constexpr const char* kPartitions = R"(
    SELECT format('The source is a partition, so the target must be partitioned by %s.', pg_get_partkeydef(s.parent))
        FROM s
    WHERE s.relispartition AND pg_get_partkeydef(s.parent) IS DISTINCT FROM pg_get_partkeydef($2)
    UNION ALL SELECT format('The target has no index like %s.', old.indexrelid::regclass) FROM s, indexes old
    WHERE indrelid = s.parent AND NOT EXISTS (
        SELECT FROM indexes WHERE indrelid = $2 AND (indisunique, definition) = (old.indisunique, old.definition)
           AND is_constraint >= old.is_constraint)
    UNION ALL SELECT format('The target lacks constraint %I of %s.', conname, conrelid::regclass)
        FROM s, pg_constraint old
    WHERE conrelid = s.parent AND contype = 'c' AND NOT EXISTS (
        SELECT FROM pg_constraint WHERE conrelid = $2 AND conname = old.conname
           AND pg_get_constraintdef(oid) = pg_get_constraintdef(old.oid)))";

// These may be what the user wants.
constexpr const char* kSurprises = R"(
    SELECT 'the target has its columns in another order than the source, which changes SELECT * and INSERT without a list'
    FROM s WHERE NOT s.relispartition AND ARRAY(SELECT attname FROM columns ORDER BY attnum)
        <> ARRAY(SELECT attname FROM attributes WHERE attrelid = $2 ORDER BY attnum LIMIT (SELECT count(*)
            FROM columns))
    UNION ALL SELECT format('the target has no index like %s', old.indexrelid::regclass) FROM indexes old
    WHERE indrelid = $1 AND NOT indisunique AND NOT EXISTS (SELECT FROM indexes WHERE indrelid = $2
        AND keys[1] = old.keys[1])
    UNION ALL SELECT format('the target has no key on just (%s), so they may repeat, and ON CONFLICT cannot name them',
                            array_to_string(old.keys, ', ')) FROM indexes old
    WHERE indrelid = $1 AND indisunique AND NOT EXISTS (SELECT FROM indexes WHERE indrelid = $2 AND indisunique
        AND keys <@ old.keys)
    UNION ALL SELECT format('the target has no constraint like %s, only an index', old.indexrelid::regclass)
    FROM indexes old JOIN indexes new USING (indisunique, definition)
    WHERE old.indrelid = $1 AND new.indrelid = $2
        GROUP BY old.indexrelid HAVING bool_and(old.is_constraint > new.is_constraint)
    UNION ALL SELECT format('the target has another type for column %s, whose values will be cast', name) FROM columns
    WHERE (atttypid, atttypmod) <> ((new).atttypid, (new).atttypmod) AND NOT is_widened
    UNION ALL SELECT format('the target shows %s more than the source does, until the swap', role) FROM surplus_grants
    WHERE privilege_type = 'SELECT'
    UNION ALL SELECT format('the target is published by %I already, so its subscribers need such tables too', pubname)
    FROM t, pg_publication WHERE EXISTS (SELECT FROM pg_get_publication_tables(pubname) WHERE relid = ANY (t.tree))
    UNION ALL SELECT format('the target will be published by %I under the names of its partitions, which subscribers need', pubname)
    FROM s, publications WHERE NOT pubviaroot AND (s.relkind = 'p' OR s.relispartition)
    UNION ALL SELECT 'the target has no default partition, so a write that none of its partitions takes will fail'
    FROM pg_partitioned_table WHERE partrelid = $2 AND partdefid = 0
       AND $1 IN (SELECT partdefid FROM pg_partitioned_table))";

List* sentences(const Job& job, const Stream& stream, const char* query) {
    List* found = NIL;
    const char* sorted =
        psprintf("SELECT DISTINCT text FROM (%s) all_found (text) WHERE text IS NOT NULL ORDER BY 1", query);
    for (const pg::Row& row : query_about_swap(job, stream, sorted)) {
        found = lappend(found, pstrdup(row.string("text")));
    }
    return found;
}

PartitionBoundSpec* bound_of(Oid partition) {
    Node* bound = nullptr;
    pg::with_cached_row<Form_pg_class>(RELOID, partition, [&](HeapTuple row, auto /*form*/) {
        bound = pg::stored_expression(pg::column_of(row, RELOID, Anum_pg_class_relpartbound));
    });
    return castNode(PartitionBoundSpec, bound);
}

// So that no other partition of the parent can hold a row that belongs to it.
bool lies_within(Relation parent, PartitionBoundSpec* bound, PartitionBoundSpec* source) {
    if (source->is_default) {
        return bound->is_default ||
               pg::try_in_subtransaction([&] {
                   check_new_partition_bound(pstrdup("new"), parent, bound, make_parsestate(nullptr));
               }) == nullptr;
    }
    if (bound->strategy == PARTITION_STRATEGY_HASH) {
        PartitionDesc siblings = RelationGetPartitionDesc(parent, false);
        const auto is_factor_or_multiple = [&](Oid sibling) {
            const int modulus = bound_of(sibling)->modulus;
            return std::max(modulus, bound->modulus) % std::min(modulus, bound->modulus) == 0;
        };
        return bound->modulus % source->modulus == 0 && bound->remainder % source->modulus == source->remainder &&
               std::all_of(siblings->oids, siblings->oids + siblings->nparts, is_factor_or_multiple);
    }
    const auto condition = [&](PartitionBoundSpec* of) {
        return castNode(List, eval_const_expressions(nullptr, pg::as_node(get_qual_from_partbound(parent, of))));
    };
    return !bound->is_default && predicate_implied_by(condition(source), condition(bound), false);
}

List* misplaced_partitions(const Stream& stream) {
    List* reasons = NIL;
    Relation parent = table_open(get_partition_parent(stream.source, true), AccessShareLock);
    for (const Oid partition : pg::each<Oid>(find_inheritance_children(stream.target, AccessShareLock))) {
        if (!lies_within(parent, bound_of(partition), bound_of(stream.source))) {
            reasons =
                lappend(reasons, psprintf("Partition %s does not lie within the source, or fit beside the others.",
                                          qualified_name(partition)));
        }
    }
    table_close(parent, NoLock);
    return reasons;
}

// The mirror's deletes are published, so they need what DELETE needs.
List* unpublishable_leaves(const Stream& stream) {
    List* reasons = NIL;
    for (const Oid oid : pg::each<Oid>(find_all_inheritors(stream.target, AccessShareLock, nullptr))) {
        Relation leaf = table_open(oid, NoLock);
        if (pg::try_in_subtransaction([&] { CheckCmdReplicaIdentity(leaf, CMD_DELETE); }) != nullptr) {
            reasons =
                lappend(reasons, psprintf("Table %s is published, but has no replica identity.", qualified_name(oid)));
        }
        table_close(leaf, NoLock);
    }
    return reasons;
}

List* find_blockers(const Job& job, const Stream& stream) {
    for (const Oid table : {stream.source, stream.target}) {
        LockRelationOid(table, AccessShareLock);
        if (const char kind = get_rel_relkind(table); kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE) {
            ereport(ERROR, errcode(kind == '\0' ? ERRCODE_UNDEFINED_TABLE : ERRCODE_WRONG_OBJECT_TYPE),
                    errmsg("the %s of a mirror %s", table == stream.source ? "source" : "target",
                           kind == '\0' ? "does not exist" : "must be a table"));
        }
    }
    List* reasons = NIL;
    if (mirror_identity(stream.source, stream.target) == NIL) {
        reasons =
            list_make1(pstrdup("The target needs a unique key that includes one of the source's. Both must be on "
                               "NOT NULL columns, and not deferrable."));
    }
    for (const char* query : {kTables, kPrivileges, kColumns, kConstraints, kDependents, kPublications}) {
        reasons = list_concat(reasons, sentences(job, stream, query));
    }
    if (get_rel_relispartition(stream.source)) {
        List* unlike_parent = sentences(job, stream, kPartitions);
        // Bounds can be compared only under one partition key.
        reasons =
            list_concat(reasons, reasons == NIL && unlike_parent == NIL ? misplaced_partitions(stream) : unlike_parent);
    }
    return list_concat(reasons, unpublishable_leaves(stream));
}

void refuse_for(const List* reasons, const char* verb, const Stream& stream) {
    if (reasons != NIL) {
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("cannot %s %s and %s", verb, qualified_name(stream.source), qualified_name(stream.target)),
                errdetail_internal("%s", pg::join_lines(reasons)));
    }
}

}  // namespace

void check_new_mirror(const Job& job, const Stream& stream) {
    // Before anything is locked or told about them.
    for (const pg::Row& table : query_once(
             "SELECT relname::text FROM pg_class WHERE oid IN ($1, $2) AND NOT pg_has_role($3, relowner, 'USAGE')",
             {stream.source, stream.target, job.owner})) {
        aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_TABLE, table.string("relname"));
    }
    List* reasons = find_blockers(job, stream);
    if (pg::with_latest_snapshot([&] { return holds_at_least(stream.target, 1); })) {
        reasons = lappend(reasons, pstrdup("The target is not empty."));
    }
    reasons = list_concat(reasons, sentences(job, stream, R"(
        SELECT format('Table %s is already mirrored.', tgrelid::regclass) FROM s, pg_trigger
        WHERE tgfoid = 'braid.backfill_follow'::regproc AND tgrelid = ANY (s.tree) AND tgtype & 1 = 1
        UNION ALL SELECT 'The target already has a mirror.' FROM braid.backfill_streams
        WHERE mirror AND NOT swapped AND target IN ($1, $2))"));
    refuse_for(reasons, "mirror", stream);
    warn_of_surprises(job, stream);
}

void warn_of_surprises(const Job& job, const Stream& stream) {
    for (const char* surprise : pg::each<const char*>(sentences(job, stream, kSurprises))) {
        ereport(WARNING, errmsg("%s", surprise));
    }
}

void check_swap(const Job& job, const Stream& stream) { refuse_for(find_blockers(job, stream), "swap", stream); }

}  // namespace braid::backfill
