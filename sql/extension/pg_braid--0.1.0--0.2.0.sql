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

DO $$
DECLARE
    cure text := (SELECT hint FROM braid.write_blockers('braid.backfill_jobs', 'copy') WHERE object = 'another extension');
BEGIN
    IF cure IS NOT NULL THEN
        RAISE WARNING 'pg_braid is loaded after another extension that watches COPY, so no COPY will be parallel'
        USING HINT = cure;
    END IF;
END $$;
