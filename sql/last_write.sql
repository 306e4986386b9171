-- braid.last_write() and braid.last_write_partitions().
\getenv root PG_ABS_SRCDIR
\set ECHO none
\i :root/sql/setup.sql

CALL create_target('t');
CREATE VIEW partitions AS SELECT * FROM braid.last_write_partitions() ORDER BY partition::text;
SET braid.max_writers = 2;
\pset tuples_only off
SELECT * FROM braid.last_write();
TABLE partitions;
\pset tuples_only on

-- A partition that got no row is not listed.
INSERT INTO t SELECT id, id / 2001 FROM source;
SELECT * FROM braid.last_write();
TABLE partitions;

-- Other statements leave the record alone.
INSERT INTO t VALUES (1, 2);
DELETE FROM t;
SELECT plan_of('INSERT INTO t TABLE source') IS NOT NULL;
SELECT * FROM braid.last_write();

-- So do the loads that a trigger runs.
CREATE TABLE log (id int);
CREATE FUNCTION write_log() RETURNS trigger LANGUAGE plpgsql
AS $$BEGIN INSERT INTO log SELECT generate_series(1, 7); RETURN NULL; END$$;
CREATE TRIGGER write_log AFTER INSERT ON t EXECUTE FUNCTION write_log();
INSERT INTO t SELECT id, 2 FROM source;
INSERT INTO t VALUES (1, 2);
SELECT *, (SELECT count(*) FROM log) FROM braid.last_write();
TABLE partitions;
DROP TRIGGER write_log ON t;

-- A plain table, and no rows.
INSERT INTO log SELECT id FROM source;
TABLE partitions;
INSERT INTO t SELECT * FROM source WHERE id < 0;
SELECT * FROM braid.last_write();
TABLE partitions;

-- A load that falls back is counted too.
INSERT INTO t SELECT * FROM source FOR SHARE;
SELECT * FROM braid.last_write();
TABLE partitions;

-- A small statement, and one with pg_braid off.
RESET braid.force;
INSERT INTO t SELECT * FROM source WHERE id <= 5;
SELECT * FROM braid.last_write();
SET braid.enable_write = off;
INSERT INTO t TABLE source;
SELECT * FROM braid.last_write();

SELECT count(*) FROM braid.write_progress WHERE pid = pg_backend_pid();
