\echo Use "CREATE EXTENSION pg_braid" to load this file. \quit

GRANT USAGE ON SCHEMA braid TO PUBLIC;

CREATE FUNCTION braid.last_write()
RETURNS TABLE (rows bigint, worker_rows bigint, writers int, fallback_reasons text[])
AS 'MODULE_PATHNAME', 'braid_last_write' LANGUAGE C PARALLEL RESTRICTED ROWS 1;

CREATE FUNCTION braid.last_write_partitions()
RETURNS TABLE (partition regclass, rows bigint, writers int)
AS 'MODULE_PATHNAME', 'braid_last_write_partitions' LANGUAGE C PARALLEL RESTRICTED ROWS 100;

CREATE FUNCTION braid.write_blockers(target regclass)
RETURNS TABLE (object text, reason text, hint text, falls_back boolean)
AS 'MODULE_PATHNAME', 'braid_write_blockers' LANGUAGE C STRICT PARALLEL RESTRICTED ROWS 5;

CREATE FUNCTION braid.read_write_progress()
RETURNS TABLE (pid int, target regclass, rows bigint, writers int, rows_per_second float8, datid oid)
AS 'MODULE_PATHNAME', 'braid_write_progress' LANGUAGE C PARALLEL RESTRICTED ROWS 5;

CREATE VIEW braid.write_progress AS SELECT * FROM braid.read_write_progress();
GRANT SELECT ON braid.write_progress TO PUBLIC;

-- Backfills. The library reads and writes these tables as a superuser, so nobody else may own their schema.

DO $$
BEGIN
    IF NOT (SELECT rolsuper FROM pg_namespace n JOIN pg_roles r ON r.oid = nspowner WHERE nspname = 'braid') THEN
        RAISE 'schema "braid" must be owned by a superuser' USING ERRCODE = 'object_not_in_prerequisite_state';
    END IF;
END $$;

CREATE TABLE braid.backfill_jobs (
    id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text COLLATE "C" NOT NULL UNIQUE,
    owner oid NOT NULL,
    started boolean NOT NULL DEFAULT false,
    paused boolean NOT NULL DEFAULT false,
    workers int NOT NULL DEFAULT 1,
    rows_per_second bigint NOT NULL DEFAULT -1,
    max_replica_lag interval,
    max_slot_wal bigint,
    max_archive_backlog int,
    step_streams int[] NOT NULL DEFAULT '{}',
    step_rows bigint[] NOT NULL DEFAULT '{}',
    turn int,
    -- The rest describes the moment, and is not dumped.
    tokens float8,
    claimed_at timestamptz,
    held_by text,
    probe_lsn pg_lsn,
    probe_at timestamptz
);

CREATE TABLE braid.backfill_streams (
    job int REFERENCES braid.backfill_jobs ON DELETE CASCADE,
    number int,
    source oid,
    source_name text NOT NULL,
    target oid,
    statement text,
    search_path text NOT NULL,
    key_columns text[] NOT NULL,
    key_order text NOT NULL,
    batch_rows int NOT NULL,
    rows_per_second bigint NOT NULL,
    paused boolean NOT NULL DEFAULT false,
    rows_estimated bigint NOT NULL,
    last_key text[],
    claimed_key text[],
    rows_claimed bigint NOT NULL DEFAULT 0,
    exhausted boolean NOT NULL DEFAULT false,
    error_code text,
    error text,
    -- The rest describes the moment, and is not dumped.
    tokens float8,
    claimed_at timestamptz,
    blocked_at timestamptz,
    marked_at timestamptz,
    marked_rows bigint,
    measured_rate float8,
    PRIMARY KEY (job, number)
);

-- A slot is used again and again, so there are about as many as a stream has had workers at once.
CREATE TABLE braid.backfill_batches (
    job int,
    stream int,
    slot int,
    pending boolean NOT NULL,
    after_key text[],
    up_to_key text[] NOT NULL,
    first_row bigint NOT NULL,
    rows_claimed int NOT NULL,
    rows_done bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (job, stream, slot),
    FOREIGN KEY (job, stream) REFERENCES braid.backfill_streams ON DELETE CASCADE
);

-- A job runs as whoever its row names, so no grant, not even pg_write_all_data, may open these tables for writing.
-- A logical subscriber drops the publisher's jobs, which it would otherwise run a second time.
CREATE FUNCTION braid.backfill_guard() RETURNS trigger LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF TG_LEVEL = 'STATEMENT' AND NOT (SELECT rolsuper FROM pg_roles WHERE rolname = current_user) THEN
        RAISE 'only the backfill functions may change braid.%', TG_TABLE_NAME USING ERRCODE = 'insufficient_privilege';
    END IF;
    RETURN NULL;
END $$;

DO $$
DECLARE
    name text;
    grantee text;
BEGIN
    FOREACH name IN ARRAY '{backfill_jobs, backfill_streams, backfill_batches}'::text[] LOOP
        EXECUTE format('
            CREATE TRIGGER superuser_only BEFORE INSERT OR UPDATE OR DELETE ON braid.%1$I
                FOR EACH STATEMENT EXECUTE FUNCTION braid.backfill_guard();
            CREATE TRIGGER not_replicated BEFORE INSERT OR UPDATE OR DELETE ON braid.%1$I
                FOR EACH ROW EXECUTE FUNCTION braid.backfill_guard();
            ALTER TABLE braid.%1$I ENABLE ALWAYS TRIGGER superuser_only, ENABLE REPLICA TRIGGER not_replicated', name);
        -- Takes back what ALTER DEFAULT PRIVILEGES has given.
        FOR grantee IN SELECT DISTINCT CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END
                       FROM pg_class, aclexplode(relacl) a
                       WHERE oid = ('braid.' || name)::regclass AND a.grantee <> relowner LOOP
            EXECUTE format('REVOKE ALL ON braid.%I FROM %s', name, grantee);
        END LOOP;
    END LOOP;
END $$;

CREATE FUNCTION braid.backfill_create(job text)
RETURNS void AS 'MODULE_PATHNAME', 'braid_backfill_create' LANGUAGE C;

CREATE FUNCTION braid.backfill_add(job text, source regclass, target regclass DEFAULT NULL, statement text DEFAULT NULL,
                                   batch_rows int DEFAULT 10000, rows_per_second bigint DEFAULT -1, key text DEFAULT NULL)
RETURNS void AS 'MODULE_PATHNAME', 'braid_backfill_add' LANGUAGE C;

CREATE FUNCTION braid.backfill_start(job text, stream_order text DEFAULT NULL, workers int DEFAULT NULL)
RETURNS void AS 'MODULE_PATHNAME', 'braid_backfill_start' LANGUAGE C;

CREATE FUNCTION braid.backfill_set(job text, source regclass DEFAULT NULL, rows_per_second bigint DEFAULT NULL,
                                   batch_rows int DEFAULT NULL, workers int DEFAULT NULL,
                                   max_replica_lag interval DEFAULT NULL, max_slot_wal text DEFAULT NULL,
                                   max_archive_backlog int DEFAULT NULL)
RETURNS void AS 'MODULE_PATHNAME', 'braid_backfill_set' LANGUAGE C;

CREATE FUNCTION braid.backfill_pause(job text, source regclass DEFAULT NULL)
RETURNS void AS 'MODULE_PATHNAME', 'braid_backfill_pause' LANGUAGE C;

CREATE FUNCTION braid.backfill_resume(job text, source regclass DEFAULT NULL)
RETURNS void AS 'MODULE_PATHNAME', 'braid_backfill_resume' LANGUAGE C;

CREATE FUNCTION braid.backfill_drop(job text)
RETURNS void AS 'MODULE_PATHNAME', 'braid_backfill_drop' LANGUAGE C;

CREATE PROCEDURE braid.backfill_wait(job text) AS 'MODULE_PATHNAME', 'braid_backfill_wait' LANGUAGE C;

CREATE FUNCTION braid.backfill_workers(job int, owner oid) RETURNS int
RETURN (SELECT count(*) FROM pg_stat_get_activity(NULL)
        WHERE backend_type = 'pg_braid backfill' AND application_name = 'pg_braid backfill ' || job
          AND usesysid = owner AND pid <> pg_backend_pid()
          AND datid = (SELECT oid FROM pg_database WHERE datname = current_database()));

CREATE FUNCTION braid.backfill_can_connect(owner oid) RETURNS boolean
RETURN EXISTS (SELECT FROM pg_roles
               WHERE oid = owner AND rolcanlogin AND has_database_privilege(oid, current_database(), 'CONNECT'));

-- The lag that a standby reports may be NULL or old. The probe is a WAL position and a time of this server's own.
CREATE FUNCTION braid.backfill_health(job braid.backfill_jobs) RETURNS text
RETURN coalesce(
    (SELECT 'replica lag: ' || min(application_name) FROM pg_stat_replication
     WHERE (replay_lsn < pg_current_wal_flush_lsn() AND replay_lag > job.max_replica_lag)
        OR (replay_lsn < job.probe_lsn AND clock_timestamp() - job.probe_at > job.max_replica_lag)),
    (SELECT 'slot WAL: ' || min(slot_name) FROM pg_replication_slots
     WHERE pg_current_wal_lsn() - restart_lsn > job.max_slot_wal),
    (SELECT 'archive backlog' FROM pg_ls_archive_statusdir()
     WHERE job.max_archive_backlog IS NOT NULL AND name LIKE '%.ready' HAVING count(*) > job.max_archive_backlog));

CREATE VIEW braid.backfill_progress WITH (security_barrier) AS
SELECT j.name COLLATE "default" AS job, s.source::regclass, state, b.rows_done, estimate AS rows_estimated,
       CASE WHEN state = 'running' THEN coalesce(s.measured_rate, 0) ELSE 0 END AS rows_per_second,
       CASE WHEN state = 'running' AND s.measured_rate > 0
            THEN make_interval(secs => least(ceil((estimate - b.rows_done) / s.measured_rate), 1e10)) END AS eta,
       '(' || array_to_string(coalesce(oldest.after_key, CASE WHEN oldest.slot IS NULL THEN s.claimed_key END), ', ')
           || ')' AS position,
       CASE WHEN state IN ('waiting', 'paused') THEN coalesce(paused_by, waiting_for) END AS waiting_on,
       s.error AS last_error, s.error_code, w.workers, j.owner::regrole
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
         WHEN paused_by IS NOT NULL THEN 'paused'
         WHEN waiting_for IS NOT NULL THEN 'waiting'
         ELSE 'running' END AS state) states
CROSS JOIN LATERAL (SELECT
    CASE WHEN state = 'done' THEN b.rows_done ELSE greatest(s.rows_estimated, b.rows_done) END AS estimate) estimates
WHERE EXISTS (SELECT FROM pg_roles r WHERE rolname = current_user AND (r.oid = j.owner OR rolsuper));

GRANT SELECT ON braid.backfill_progress TO PUBLIC;

-- A dump names roles and tables, since their OIDs will change.
CREATE FUNCTION braid.backfill_to_json(j braid.backfill_jobs) RETURNS jsonb
RETURN to_jsonb(j) - '{id, tokens, claimed_at, held_by, probe_lsn, probe_at}'::text[] || jsonb_build_object(
    'format', 1,
    'owner', (SELECT rolname FROM pg_roles WHERE oid = j.owner),
    'streams', (
        SELECT coalesce(jsonb_agg(
            to_jsonb(s) - '{job, tokens, claimed_at, blocked_at, marked_at, marked_rows, measured_rate}'::text[]
            || jsonb_build_object(
                'source', (SELECT oid::regclass FROM pg_class WHERE oid = s.source),
                'target', (SELECT oid::regclass FROM pg_class WHERE oid = s.target),
                'batches', (SELECT coalesce(jsonb_agg(to_jsonb(b) - 'job' - 'stream' ORDER BY slot), '[]')
                            FROM braid.backfill_batches b WHERE b.job = s.job AND b.stream = s.number))
            ORDER BY number), '[]')
        FROM braid.backfill_streams s WHERE s.job = j.id));

CREATE FUNCTION braid.backfill_from_json(dumped jsonb, caller oid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner oid := (SELECT oid FROM pg_roles WHERE rolname = dumped ->> 'owner');
    j braid.backfill_jobs;
    s braid.backfill_streams;
    b braid.backfill_batches;
    stream jsonb;
    streams int := 0;
    is_sound boolean := true;
BEGIN
    IF dumped -> 'format' IS DISTINCT FROM '1' THEN
        RAISE 'backfill job "%" has format %, which this version of pg_braid cannot read',
            dumped ->> 'name', dumped -> 'format' USING ERRCODE = 'feature_not_supported';
    END IF;
    IF owner IS NULL OR NOT (owner = caller OR (SELECT rolsuper FROM pg_roles WHERE oid = caller)) THEN
        RAISE WARNING 'backfill job "%" was not restored', dumped ->> 'name'
            USING DETAIL = format('Its owner %s must exist, and the restore must run as that role or a superuser.',
                                  dumped -> 'owner');
        RETURN;
    END IF;

    j := jsonb_populate_record(j, dumped || jsonb_build_object('owner', owner));
    j.id := nextval(pg_get_serial_sequence('braid.backfill_jobs', 'id'));
    j.paused := j.paused OR j.started;
    INSERT INTO braid.backfill_jobs OVERRIDING SYSTEM VALUE VALUES (j.*);
    FOR stream IN SELECT jsonb_array_elements(dumped -> 'streams') LOOP
        s := jsonb_populate_record(NULL::braid.backfill_streams, stream || jsonb_build_object(
            'job', j.id, 'number', streams,
            'source', to_regclass(stream ->> 'source')::oid, 'target', to_regclass(stream ->> 'target')::oid));
        INSERT INTO braid.backfill_streams VALUES (s.*);
        FOR b IN SELECT * FROM jsonb_populate_recordset(NULL::braid.backfill_batches, stream -> 'batches') LOOP
            b.job := j.id;
            b.stream := s.number;
            INSERT INTO braid.backfill_batches VALUES (b.*);
            is_sound := is_sound AND b.rows_claimed > 0 AND cardinality(b.up_to_key) = cardinality(s.key_columns)
                AND coalesce(cardinality(b.after_key), cardinality(s.key_columns)) = cardinality(s.key_columns);
        END LOOP;
        streams := streams + 1;
        is_sound := is_sound AND s.batch_rows BETWEEN 1 AND 10000000 AND s.rows_per_second >= -1 AND s.rows_claimed >= 0
            AND cardinality(s.key_columns) > 0
            AND coalesce(cardinality(s.last_key), cardinality(s.key_columns)) = cardinality(s.key_columns)
            AND coalesce(cardinality(s.claimed_key), cardinality(s.key_columns)) = cardinality(s.key_columns)
            AND (s.error IS NULL AND s.error_code IS NULL OR s.error IS NOT NULL AND s.error_code ~ '^[0-9A-Z]{5}$');
    END LOOP;
    -- Not CHECK constraints, which the server would parse again for each update of each batch.
    IF (is_sound AND streams <= 1000 AND j.workers BETWEEN 1 AND 64 AND j.rows_per_second >= -1
        AND cardinality(j.step_rows) = cardinality(j.step_streams)
        AND 0 <= ALL (j.step_streams) AND streams > ALL (j.step_streams)) IS NOT TRUE THEN
        RAISE 'the dump of backfill job "%" is damaged', j.name USING ERRCODE = 'data_corrupted';
    END IF;
END $$;

CREATE FUNCTION braid.backfill_export() RETURNS TABLE (name text, job jsonb)
AS 'MODULE_PATHNAME', 'braid_backfill_export' LANGUAGE C;

CREATE FUNCTION braid.backfill_import(job jsonb) RETURNS void
AS 'MODULE_PATHNAME', 'braid_backfill_import' LANGUAGE C STRICT;

-- pg_dump would fail for every role that cannot read a table it is told to dump. So it gets this one, which stays
-- empty: reading it gives the jobs that the role may see, and writing it restores them.
CREATE TABLE braid.backfill_dump (job jsonb NOT NULL, CONSTRAINT restoring_jobs_needs_triggers CHECK (false));
GRANT SELECT, INSERT ON braid.backfill_dump TO PUBLIC;
SELECT pg_extension_config_dump('braid.backfill_dump', 'UNION ALL SELECT job FROM braid.backfill_export()');

CREATE FUNCTION braid.backfill_restore() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM braid.backfill_import(NEW.job);
    RETURN NULL;
END $$;

CREATE TRIGGER restore BEFORE INSERT ON braid.backfill_dump FOR EACH ROW EXECUTE FUNCTION braid.backfill_restore();
ALTER TABLE braid.backfill_dump ENABLE ALWAYS TRIGGER restore;

DO $$
BEGIN
    IF concat_ws(',', current_setting('shared_preload_libraries'), current_setting('session_preload_libraries'))
       !~ '\mpg_braid\M' THEN
        RAISE WARNING 'pg_braid is not preloaded, so other sessions will not use it'
        USING HINT = 'Add pg_braid to shared_preload_libraries and restart the server, '
                     'or to session_preload_libraries, or run LOAD ''pg_braid'' in each session.';
    END IF;
END $$;
