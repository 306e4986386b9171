-- Kinds of source query.
\getenv root PG_ABS_SRCDIR
\set ECHO none
\i :root/sql/setup.sql

CALL create_target('t');
CREATE TABLE kinds AS SELECT kind, 'kind ' || kind AS name FROM generate_series(0, 2) kind;
ANALYZE kinds;

-- Partial: each worker scans and writes.
SELECT compare($$INSERT INTO t SELECT * FROM source WHERE id % 2 = 0$$);
SELECT compare($$INSERT INTO t SELECT id, kind, name FROM source JOIN kinds USING (kind)$$);
SELECT compare($$INSERT INTO t SELECT a.id, a.kind, b.note FROM source a LEFT JOIN source b ON b.id = a.id * 2$$);
SELECT compare($$INSERT INTO t SELECT id, kind, (SELECT max(name) FROM kinds) FROM source
                 WHERE id > (SELECT avg(id) FROM source)$$);
SELECT compare($$INSERT INTO t SELECT * FROM source WHERE kind NOT IN (SELECT kind + 1 FROM kinds)$$);
SELECT compare($$INSERT INTO t SELECT * FROM source UNION ALL SELECT 0, * FROM kinds$$);
SELECT compare($$INSERT INTO t SELECT id, generate_series(0, kind) FROM source$$);
SELECT compare($$INSERT INTO t SELECT * FROM source WHERE id < 0$$);

-- Serial: the leader produces.
SELECT compare($$INSERT INTO t SELECT g, g % 3 FROM generate_series(1, 3000) g$$);
SELECT compare($$INSERT INTO t VALUES (1, 0, 'a'), (2, 1, DEFAULT), (3, 1, 'c')$$);
SELECT compare($$INSERT INTO t WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 3000)
                 SELECT n, n % 3 FROM r$$);
SELECT compare($$WITH s AS MATERIALIZED (TABLE source) INSERT INTO t TABLE s$$);
SELECT compare($$INSERT INTO t SELECT id, kind, (SELECT name FROM kinds k WHERE k.kind = s.kind) FROM source s$$);
SELECT compare($$INSERT INTO t SELECT id, kind, pg_backend_pid() FROM source$$);

-- Workers cannot read a temporary table, nor its values out of line.
CREATE TEMP TABLE scratch AS SELECT id, kind, noise(id, 400) FROM source WHERE id <= 30;
SELECT compare($$INSERT INTO t SELECT * FROM scratch$$);
SELECT compare($$INSERT INTO t SELECT * FROM source WHERE id > (SELECT max(id) FROM scratch)$$);

-- The target itself: a load does not read its own rows.
INSERT INTO t SELECT * FROM source;
SELECT compare($$INSERT INTO t SELECT id, (kind + 1) % 3, note FROM t$$);
SELECT compare($$INSERT INTO t SELECT * FROM t OFFSET 0$$);
BEGIN;
INSERT INTO t SELECT -id, kind FROM source;
UPDATE t SET note = 'updated' WHERE kind = 1;
DELETE FROM t WHERE kind = 2;
SELECT compare($$INSERT INTO t SELECT * FROM t$$);
ROLLBACK;
TRUNCATE t;

-- A source that groups, sorts or limits keeps its Gather.
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET braid.enable_exchange = off;
SELECT spine(plan_of(statement)), compare(statement) FROM unnest(ARRAY[
    'INSERT INTO t SELECT count(*), kind FROM source GROUP BY kind',
    'INSERT INTO t SELECT * FROM source ORDER BY note',
    'INSERT INTO t SELECT * FROM source ORDER BY note LIMIT 1000',
    'INSERT INTO t SELECT 1, 1 FROM source WHERE md5(note) > note OR id > 0 LIMIT 2900']) statement;
RESET braid.enable_exchange;

-- Equal volatile expressions keep their own values.
CREATE TABLE keys (id int, a uuid DEFAULT gen_random_uuid(), b uuid DEFAULT gen_random_uuid());
CREATE FUNCTION distinct_keys(query text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    TRUNCATE keys;
    EXECUTE 'INSERT INTO keys ' || query;
    RETURN (SELECT format('%s keys, %s distinct, %s', count(*), count(DISTINCT key), (TABLE written))
            FROM keys, unnest(ARRAY[a, b]) key);
END $$;
SELECT distinct_keys('SELECT id FROM source');
SELECT distinct_keys('SELECT id FROM source LIMIT 2000');
SELECT distinct_keys('SELECT id FROM source ORDER BY note');
SELECT distinct_keys('SELECT generate_series(1, 3000)');
SELECT distinct_keys('SELECT id, gen_random_uuid(), gen_random_uuid() FROM source');
SELECT distinct_keys('SELECT id, gen_random_uuid(), gen_random_uuid() FROM source LIMIT 2000');
SELECT distinct_keys('SELECT id, gen_random_uuid(), gen_random_uuid() FROM source ORDER BY note');
SELECT distinct_keys('SELECT id, gen_random_uuid(), gen_random_uuid() FROM source ORDER BY note LIMIT 2000');
SELECT distinct_keys('SELECT b, a, c FROM (SELECT gen_random_uuid() a, gen_random_uuid() c, id b FROM source) s');
SELECT distinct_keys('SELECT id, gen_random_uuid() FROM source JOIN kinds USING (kind)');

-- What is random in FROM or in a sub-query is computed once, not once in each writer.
SELECT distinct_keys('SELECT id, batch, batch FROM source, gen_random_uuid() batch');
SELECT distinct_keys('SELECT id, b, b FROM source JOIN (SELECT kind, gen_random_uuid() b FROM kinds) k USING (kind)');
SELECT spine(plan_of(statement)) FROM unnest(ARRAY[
    'INSERT INTO t SELECT source.* FROM source JOIN kinds TABLESAMPLE BERNOULLI (50) USING (kind)',
    'INSERT INTO t SELECT * FROM source WHERE kind IN (SELECT kind FROM kinds WHERE gen_random_uuid()::text < ''8'')',
    'INSERT INTO t SELECT source.* FROM source JOIN kinds TABLESAMPLE BERNOULLI (50) REPEATABLE (1) USING (kind)'
]) statement;

-- A sub-query that a condition keeps from running does not run.
SELECT compare($$INSERT INTO t SELECT id, coalesce(kind, (SELECT kind FROM kinds)) FROM source$$);

-- A temporary table's value out of line, as the result of a sub-query and as a parameter.
SELECT compare($$INSERT INTO t SELECT id, kind, (SELECT noise FROM scratch WHERE id = 1) FROM source WHERE id <= 100$$);
SET plan_cache_mode = force_generic_plan;
DO $$
DECLARE
    value text := (SELECT noise FROM scratch WHERE id = 1);
BEGIN
    INSERT INTO t SELECT id, kind, value FROM source WHERE id <= 100;
END $$;
SELECT count(*), min(how) FROM t, written WHERE note = noise(1, 400);
RESET plan_cache_mode;

-- The next statement can delete what workers toasted, after a function has advanced the command counter.
CREATE TABLE calls (n int);
CREATE FUNCTION noted() RETURNS SETOF int LANGUAGE plpgsql
AS $$BEGIN INSERT INTO calls VALUES (1); RETURN QUERY SELECT generate_series(1, 30); END$$;
BEGIN;
INSERT INTO t SELECT -n, 0, noise(n, 400) FROM noted() n;
DELETE FROM t WHERE id < 0;
TABLE written;
ROLLBACK;
