\echo Use "ALTER EXTENSION pg_braid UPDATE" to load this file. \quit

CREATE FUNCTION braid.write_blockers(target regclass, command text)
RETURNS TABLE (object text, reason text, hint text, falls_back boolean)
AS 'MODULE_PATHNAME', 'braid_write_blockers' LANGUAGE C STRICT PARALLEL RESTRICTED ROWS 5;

CREATE FUNCTION braid.read_recent_writes()
RETURNS TABLE (id bigint, command text, target regclass, started_at timestamptz, duration interval, rows bigint,
               worker_rows bigint, writers int, fallback_reasons text[])
AS 'MODULE_PATHNAME', 'braid_recent_writes' LANGUAGE C PARALLEL RESTRICTED ROWS 32;

CREATE VIEW braid.recent_writes AS SELECT * FROM braid.read_recent_writes();
GRANT SELECT ON braid.recent_writes TO PUBLIC;

CREATE FUNCTION braid.read_write_stats()
RETURNS TABLE (target regclass, command text, statements bigint, parallel_statements bigint, rows bigint,
               worker_rows bigint, last_fallback_reasons text[])
AS 'MODULE_PATHNAME', 'braid_write_stats' LANGUAGE C PARALLEL RESTRICTED ROWS 100;

CREATE VIEW braid.write_stats AS SELECT * FROM braid.read_write_stats();
GRANT SELECT ON braid.write_stats TO PUBLIC;

CREATE FUNCTION braid.reset_write_stats() RETURNS void AS 'MODULE_PATHNAME', 'braid_reset_write_stats' LANGUAGE C;
REVOKE ALL ON FUNCTION braid.reset_write_stats() FROM PUBLIC;

-- Backfills. A worker that is running gives way to these locks, and goes on afterwards.

LOCK braid.backfill_jobs, braid.backfill_streams, braid.backfill_batches;

ALTER TABLE braid.backfill_jobs
    ADD max_wal_rate bigint,
    ADD wal_due_at timestamptz;

ALTER TABLE braid.backfill_streams
    ADD settings text[],
    ADD filter text,
    ADD descending boolean NOT NULL DEFAULT false,
    ADD batch_bytes bigint,
    ADD mirror boolean NOT NULL DEFAULT false,
    ADD swapped boolean NOT NULL DEFAULT false,
    ADD error_hint text,
    ADD failed_key text,
    ADD skipped_keys text[],
    ADD accepted_changes text[],
    ADD rescans text,
    ADD trigger_events int, -- those that the statement fires, as in pg_trigger.tgtype
    ADD highest_ids jsonb,  -- by column, what the target's sequences must reach
    ADD source_tables oid[],
    ADD table_marks bigint[];

ALTER TABLE braid.backfill_batches ADD rows_stored bigint NOT NULL DEFAULT 0;
UPDATE braid.backfill_batches b SET rows_stored = rows_done
FROM braid.backfill_streams s WHERE s.job = b.job AND s.number = b.stream AND s.statement IS NULL;

ALTER FUNCTION braid.backfill_add RENAME TO backfill_add_0_1_0;
ALTER FUNCTION braid.backfill_set RENAME TO backfill_set_0_1_0;

CREATE FUNCTION braid.backfill_add(job text, source regclass, target regclass DEFAULT NULL, statement text DEFAULT NULL,
                                   batch_rows int DEFAULT 10000, rows_per_second bigint DEFAULT -1,
                                       key text DEFAULT NULL,
                                   filter text DEFAULT NULL, descending boolean DEFAULT false,
                                   batch_bytes text DEFAULT '64MB')
RETURNS void AS 'MODULE_PATHNAME', 'braid_backfill_add' LANGUAGE C;

CREATE FUNCTION braid.backfill_set(job text, source regclass DEFAULT NULL, rows_per_second bigint DEFAULT NULL,
                                   batch_rows int DEFAULT NULL, workers int DEFAULT NULL,
                                   max_replica_lag interval DEFAULT NULL, max_slot_wal text DEFAULT NULL,
                                   max_archive_backlog int DEFAULT NULL, max_wal_rate text DEFAULT NULL,
                                   owner regrole DEFAULT NULL, batch_bytes text DEFAULT NULL)
RETURNS void AS 'MODULE_PATHNAME', 'braid_backfill_set' LANGUAGE C;

CREATE FUNCTION braid.backfill_skip(job text, source regclass DEFAULT NULL)
RETURNS void AS 'MODULE_PATHNAME', 'braid_backfill_skip' LANGUAGE C;

CREATE FUNCTION braid.backfill_mirror(job text, source regclass, target regclass, batch_rows int DEFAULT 1000,
                                      rows_per_second bigint DEFAULT -1, key text DEFAULT NULL,
                                      descending boolean DEFAULT false, batch_bytes text DEFAULT '64MB')
RETURNS void AS 'MODULE_PATHNAME', 'braid_backfill_mirror' LANGUAGE C;

-- It takes on the role of the target's owner by itself.
CREATE FUNCTION braid.backfill_follow() RETURNS trigger AS 'MODULE_PATHNAME', 'braid_backfill_follow' LANGUAGE C;

CREATE FUNCTION braid.backfill_verify(job text)
RETURNS TABLE (source regclass, missing bigint, extra bigint, different bigint)
AS 'MODULE_PATHNAME', 'braid_backfill_verify' LANGUAGE C ROWS 1;

CREATE PROCEDURE braid.backfill_swap(job text, lock_timeout interval DEFAULT '2s', dry_run boolean DEFAULT false)
AS 'MODULE_PATHNAME', 'braid_backfill_swap' LANGUAGE C;

-- The new functions get the grants of those that they replace. Those are the user's own, so they must not count as the
-- extension's, which pg_dump leaves out. An old function that a user's object calls stays, as the user's.
DO $$
DECLARE
    old regproc;
    new regproc;
    statement text;
BEGIN
    FOR old, new IN VALUES ('braid.backfill_add_0_1_0', 'braid.backfill_add'),
        ('braid.backfill_add_0_1_0', 'braid.backfill_mirror'),
                           ('braid.backfill_set_0_1_0', 'braid.backfill_set') LOOP
        FOR statement IN
            SELECT CASE p.oid WHEN new THEN format('REVOKE ALL ON FUNCTION %s FROM %s', new, role)
                   ELSE format('GRANT EXECUTE ON FUNCTION %s TO %s%s', new, role,
                               CASE WHEN is_grantable THEN ' WITH GRANT OPTION' END) END
            FROM pg_proc p, aclexplode(coalesce(proacl, acldefault('f', proowner))),
                 concat(CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END) role
            WHERE p.oid IN (old, new) AND (SELECT count(proacl) > 0 FROM pg_proc WHERE oid IN (old, new))
            ORDER BY p.oid = old
        LOOP
            EXECUTE statement;
        END LOOP;
        DELETE FROM pg_init_privs WHERE classoid = 'pg_proc'::regclass AND objoid = new;
        DELETE FROM pg_shdepend WHERE classid = 'pg_proc'::regclass AND objid = new AND deptype = 'i'
           AND dbid = (SELECT oid FROM pg_database WHERE datname = current_database());
    END LOOP;
    FOREACH old IN ARRAY '{braid.backfill_add_0_1_0, braid.backfill_set_0_1_0}'::regproc[] LOOP
        EXECUTE format('ALTER EXTENSION pg_braid DROP FUNCTION %s', old);
        IF NOT EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_proc'::regclass AND refobjid = old) THEN
            EXECUTE format('DROP FUNCTION %s', old);
        END IF;
    END LOOP;
END $$;

-- It locks no table, so the progress view answers whatever the job waits for.
CREATE FUNCTION braid.backfill_warnings(s braid.backfill_streams) RETURNS TABLE (problem text, cure text) STABLE
BEGIN ATOMIC
    WITH RECURSIVE tree (relid) AS (
        SELECT s.target UNION SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = relid)
    SELECT format('BEFORE trigger %I on %s can change the rows that the job writes', tgname, tgrelid::regclass),
           format('To keep their values, run this first: ALTER TABLE %s DISABLE TRIGGER %I;', tgrelid::regclass, tgname)
    FROM pg_trigger JOIN tree ON tgrelid = relid
    WHERE tgtype & 3 = 3 AND tgtype & coalesce(s.trigger_events, 4) <> 0 AND tgenabled IN ('O', 'A')
      AND (tgparentid = 0 OR relid = s.target) AND NOT s.mirror
    UNION ALL
    SELECT format('the copy leaves sequence %s behind, so an insert into %s will collide', objid::regclass,
        s.target::regclass),
           format('When it is done, run this: SELECT setval(%L, max(%I)) FROM %s;', objid::regclass, attname,
               s.target::regclass)
    FROM jsonb_each_text(s.highest_ids) JOIN pg_attribute ON attrelid = s.target AND attname = key
    JOIN pg_depend ON classid = 'pg_class'::regclass AND refclassid = classid AND refobjid = attrelid
        AND refobjsubid = attnum
    JOIN pg_sequence ON seqrelid = objid AND seqincrement > 0
    WHERE coalesce(CASE WHEN has_sequence_privilege(seqrelid, 'SELECT, USAGE')
        THEN pg_sequence_last_value(seqrelid) END,
                   seqstart - 1) < value::bigint
    UNION ALL
    SELECT 'the mirror''s trigger was disabled or dropped', 'Enable it again, or drop the job and start again.'
    WHERE s.mirror AND NOT s.swapped AND NOT EXISTS (
        SELECT FROM pg_trigger WHERE tgrelid = s.source AND tgfoid = 'braid.backfill_follow'::regproc AND tgtype & 1 = 1
           AND tgenabled IN ('O', 'A'))
    UNION ALL
    SELECT 'the job reads far more rows than it handles', s.rescans WHERE s.rescans IS NOT NULL
    UNION ALL
    SELECT 'rows were skipped', 'Their keys are ' || array_to_string(s.skipped_keys, ', ') || '.'
        WHERE s.skipped_keys IS NOT NULL
    UNION ALL
    SELECT 'rows may be missing', 'This was accepted: ' || change FROM unnest(s.accepted_changes) change;
END;

CREATE OR REPLACE VIEW braid.backfill_progress WITH (security_barrier) AS
SELECT j.name COLLATE "default" AS job, s.source::regclass, state, b.rows_done, s.rows_estimated,
       CASE WHEN state = 'running' THEN coalesce(s.measured_rate, 0) ELSE 0 END AS rows_per_second,
       CASE WHEN state = 'running' AND s.measured_rate > 0
            THEN make_interval(secs => least(ceil(greatest(s.rows_estimated - b.rows_done, 0) / s.measured_rate),
                1e10)) END AS eta,
       '(' || array_to_string(coalesce(oldest.after_key, CASE WHEN oldest.slot IS NULL THEN s.claimed_key END), ', ')
           || ')' AS position,
       CASE WHEN state IN ('waiting', 'paused') THEN coalesce(paused_by, waiting_for) END AS waiting_on,
       CASE WHEN state = 'failed' THEN coalesce(s.error, 'the job''s owner was dropped') END AS last_error,
       CASE WHEN state = 'failed' THEN coalesce(s.error_code, '42704') END AS error_code, w.workers, j.owner::regrole,
       (SELECT string_agg(upper(left(problem, 1)) || substr(problem, 2) || '. ' || cure, E'\n')
        FROM braid.backfill_warnings(s)) AS warning
FROM braid.backfill_jobs j
CROSS JOIN braid.backfill_workers(j.id, j.owner) w (workers)
JOIN braid.backfill_streams s ON s.job = j.id
CROSS JOIN LATERAL (
    SELECT coalesce(sum(rows_done), 0)::bigint AS rows_done FROM braid.backfill_batches
    WHERE job = s.job AND stream = s.number) b
LEFT JOIN LATERAL (
    SELECT slot, after_key FROM braid.backfill_batches
    WHERE job = s.job AND stream = s.number AND pending ORDER BY first_row LIMIT 1) oldest ON true
CROSS JOIN LATERAL (SELECT
    CASE WHEN j.paused OR s.paused THEN 'backfill_resume'
         WHEN 0 IN (j.rows_per_second, s.rows_per_second) THEN 'rate limit of 0' END AS paused_by,
    CASE WHEN NOT j.started THEN 'backfill_start'
         WHEN j.turn <> s.number
             THEN (SELECT 'stream ' || source_name FROM braid.backfill_streams WHERE job = j.id AND number = j.turn)
         WHEN pg_is_in_recovery() THEN 'the primary'
         WHEN w.workers = 0 AND NOT braid.backfill_can_connect(j.owner) THEN 'login of the owner'
         WHEN w.workers = 0 THEN 'worker slot'
         WHEN j.held_by IS NOT NULL THEN j.held_by
         WHEN s.blocked_at IS NOT NULL THEN 'lock' END AS waiting_for) obstacles
CROSS JOIN LATERAL (SELECT
    CASE WHEN s.error IS NOT NULL THEN 'failed'
         WHEN s.exhausted AND oldest.slot IS NULL THEN 'done'
         WHEN NOT EXISTS (SELECT FROM pg_roles WHERE oid = j.owner) THEN 'failed'
         WHEN paused_by IS NOT NULL THEN 'paused'
         WHEN waiting_for IS NOT NULL THEN 'waiting'
         ELSE 'running' END AS state) states
WHERE EXISTS (SELECT FROM pg_roles r WHERE rolname = current_user AND (r.oid = j.owner OR rolsuper));

CREATE OR REPLACE FUNCTION braid.backfill_to_json(j braid.backfill_jobs) RETURNS jsonb
RETURN to_jsonb(j) - '{id, tokens, claimed_at, held_by, probe_lsn, probe_at, wal_due_at}'::text[]
    || jsonb_build_object(
    'format', 2,
    'owner', (SELECT rolname FROM pg_roles WHERE oid = j.owner),
    'streams', (
        SELECT coalesce(jsonb_agg(
            to_jsonb(s) - '{job, tokens, claimed_at, blocked_at, marked_at, marked_rows, measured_rate}'::text[]
            - '{source_tables, table_marks}'::text[]
            || jsonb_build_object(
                'source', (SELECT oid::regclass FROM pg_class WHERE oid = s.source),
                'target', (SELECT oid::regclass FROM pg_class WHERE oid = s.target),
                'batches', (SELECT coalesce(jsonb_agg(to_jsonb(b) - 'job' - 'stream' ORDER BY slot), '[]')
                            FROM braid.backfill_batches b WHERE b.job = s.job AND b.stream = s.number))
            ORDER BY number), '[]')
        FROM braid.backfill_streams s WHERE s.job = j.id));

CREATE OR REPLACE FUNCTION braid.backfill_from_json(dumped jsonb, caller oid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner oid := (SELECT oid FROM pg_roles WHERE rolname = dumped ->> 'owner');
    j braid.backfill_jobs;
    s braid.backfill_streams;
    b braid.backfill_batches;
    stream jsonb;
    streams int := 0;
    slots int;
    format_1_lacks CONSTANT jsonb := '{"descending": false, "mirror": false, "swapped": false}';
    is_sound boolean := true;
BEGIN
    IF (dumped -> 'format' IN ('1', '2')) IS NOT TRUE THEN
        RAISE 'backfill job "%" has format %, which this version of pg_braid cannot read',
            dumped ->> 'name', dumped -> 'format' USING ERRCODE = 'feature_not_supported';
    END IF;
    IF owner IS NULL OR NOT (owner = caller OR (SELECT rolsuper FROM pg_roles WHERE oid = caller)) THEN
        RAISE WARNING 'backfill job "%" was not restored', dumped ->> 'name'
            USING DETAIL = format('Its owner %s must exist, and the restore must run as that role or a superuser.',
                                  dumped -> 'owner');
        RETURN;
    END IF;

    -- A mirror writes its target with the privileges of that table's owner.
    IF EXISTS (SELECT FROM jsonb_array_elements(dumped -> 'streams') one, pg_class c
               WHERE (one ->> 'mirror')::boolean AND NOT pg_has_role(owner, c.relowner, 'USAGE')
                 AND c.oid IN (to_regclass(one ->> 'source'), to_regclass(one ->> 'target'))) THEN
        RAISE WARNING 'backfill job "%" was not restored', dumped ->> 'name'
            USING DETAIL = 'Its owner must own the tables that it mirrors.';
        RETURN;
    END IF;

    j := jsonb_populate_record(j, dumped || jsonb_build_object('owner', owner));
    j.id := nextval(pg_get_serial_sequence('braid.backfill_jobs', 'id'));
    j.paused := j.paused OR j.started;
    INSERT INTO braid.backfill_jobs OVERRIDING SYSTEM VALUE VALUES (j.*);
    FOR stream IN SELECT jsonb_array_elements(dumped -> 'streams') LOOP
        s := jsonb_populate_record(NULL::braid.backfill_streams, format_1_lacks || stream || jsonb_build_object(
            'source_tables', NULL, 'table_marks', NULL,
            'job', j.id, 'number', streams,
            'source', to_regclass(stream ->> 'source')::oid, 'target', to_regclass(stream ->> 'target')::oid));
        INSERT INTO braid.backfill_streams VALUES (s.*);
        slots := 0;
        FOR b IN SELECT * FROM jsonb_populate_recordset(NULL::braid.backfill_batches, stream -> 'batches') LOOP
            b.job := j.id;
            b.stream := s.number;
            b.slot := slots;
            b.rows_stored := coalesce(b.rows_stored, CASE WHEN s.statement IS NULL THEN b.rows_done ELSE 0 END);
            slots := slots + 1;
            INSERT INTO braid.backfill_batches VALUES (b.*);
            is_sound := is_sound AND b.rows_claimed > 0 AND cardinality(b.up_to_key) = cardinality(s.key_columns)
                AND coalesce(cardinality(b.after_key), cardinality(s.key_columns)) = cardinality(s.key_columns);
        END LOOP;
        streams := streams + 1;
        is_sound := is_sound AND s.batch_rows BETWEEN 1 AND 10000000 AND s.rows_per_second >= -1 AND s.rows_claimed >= 0
            AND cardinality(s.key_columns) > 0 AND coalesce(s.batch_bytes, 1) > 0
            AND NOT (s.mirror AND num_nonnulls(s.statement, s.filter) > 0)
            AND coalesce(cardinality(s.last_key), cardinality(s.key_columns)) = cardinality(s.key_columns)
            AND coalesce(cardinality(s.claimed_key), cardinality(s.key_columns)) = cardinality(s.key_columns)
            AND (s.error IS NULL AND s.error_code IS NULL OR s.error IS NOT NULL AND s.error_code ~ '^[0-9A-Z]{5}$');
    END LOOP;
    -- Not CHECK constraints, which the server would parse again for each update of each batch.
    IF (is_sound AND streams <= 1000 AND j.workers BETWEEN 1 AND 64 AND j.rows_per_second >= -1
        AND coalesce(j.max_wal_rate, 1) > 0
        AND cardinality(j.step_rows) = cardinality(j.step_streams)
        AND 0 <= ALL (j.step_streams) AND streams > ALL (j.step_streams)) IS NOT TRUE THEN
        RAISE 'the dump of backfill job "%" is damaged', j.name USING ERRCODE = 'data_corrupted';
    END IF;
END $$;

DO $$
DECLARE
    cure text := (SELECT hint FROM braid.write_blockers('braid.backfill_jobs', 'copy')
        WHERE object = 'another extension');
BEGIN
    IF cure IS NOT NULL THEN
        RAISE WARNING 'pg_braid is loaded after another extension that watches COPY, so no COPY will be parallel'
        USING HINT = cure;
    END IF;
END $$;
