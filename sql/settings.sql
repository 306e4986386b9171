-- The settings: defaults, bounds and effects.
\getenv root PG_ABS_SRCDIR
\set ECHO none
\i :root/sql/setup.sql

SELECT name, boot_val, unit, min_val, max_val, enumvals, context FROM pg_settings
WHERE name ~ '^braid\.(enable_write|fallback_scope|force|max_writers|on_fallback|write_)' ORDER BY name;

-- The wording of these errors differs between servers.
\set VERBOSITY sqlstate
SET braid.max_writers = -1;
SET braid.max_writers = 65;
SET braid.write_mem = '1023kB';
SET braid.write_mem = '1025MB';
SET braid.write_routing = random;
SET braid.on_fallback = warning;
SET braid.misspelt = on;
\set VERBOSITY default

CALL create_target('t');
\set load 'INSERT INTO t TABLE source'
SET max_parallel_workers_per_gather = 3;
SELECT braid_node(plan_of(:'load')) -> 'Writers Planned';
SET braid.max_writers = 1;
SELECT compare(:'load'), braid_node(plan_of(:'load')) -> 'Writers Planned';
SET braid.max_writers = 64;
SET max_parallel_workers = 3;
SELECT compare(:'load'), braid_node(plan_of(:'load')) -> 'Writers Planned';
RESET braid.max_writers;

-- Six times more data than the smallest cap.
SET braid.write_mem = '1MB';
\set load 'INSERT INTO t SELECT g, g % 3, repeat(md5(g::text), 32) FROM generate_series(1, 6000) g'
SELECT compare(:'load');
SELECT (braid_node(plan_of(:'load', 'ANALYZE')) -> 'Peak Buffered Bytes')::int BETWEEN 1 AND 1024 * 1024;
