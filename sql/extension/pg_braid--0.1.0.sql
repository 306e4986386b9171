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

DO $$
BEGIN
    IF concat_ws(',', current_setting('shared_preload_libraries'), current_setting('session_preload_libraries'))
       !~ '\mpg_braid\M' THEN
        RAISE WARNING 'pg_braid is not preloaded, so other sessions will not use it'
        USING HINT = 'Add pg_braid to shared_preload_libraries and restart the server, '
                     'or to session_preload_libraries, or run LOAD ''pg_braid'' in each session.';
    END IF;
END $$;
