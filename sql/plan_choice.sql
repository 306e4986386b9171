-- Which statements get a BraidInsert when nothing forces one.
\getenv root PG_ABS_SRCDIR
\set ECHO none
\i :root/sql/setup.sql

CALL create_target('t');
CREATE TABLE large AS SELECT id, id % 3 AS kind FROM generate_series(1, 120000) id;
CREATE INDEX ON large (id);
ANALYZE large;
SELECT spine(plan_of($$INSERT INTO t VALUES (1, 1)$$));
RESET braid.force;

-- Small statements keep the stock plan, and an index look-up stays one.
SELECT spine(plan_of($$INSERT INTO t VALUES (1, 1), (2, 2)$$));
SELECT spine(plan_of($$INSERT INTO t SELECT g, 1 FROM generate_series(1, 100) g$$));
SELECT spine(plan_of($$INSERT INTO t SELECT * FROM source WHERE id < 10$$));
SELECT spine(plan_of($$INSERT INTO t SELECT * FROM large WHERE id = 7$$));
SELECT spine(plan_of($$INSERT INTO t SELECT * FROM large WHERE id < 3000$$));
SELECT compare($$INSERT INTO t SELECT * FROM large WHERE id < 3000$$);

-- A large one gets a partial source, unless the settings forbid it.
SELECT spine(plan_of($$INSERT INTO t SELECT * FROM large$$));
SET max_parallel_workers_per_gather = 0;
INSERT INTO t SELECT * FROM large;
SELECT rows, worker_rows, writers FROM braid.last_write();
SET max_parallel_workers_per_gather = 2;
SET braid.enable_write = off;
SELECT spine(plan_of($$INSERT INTO t SELECT * FROM large$$));
RESET braid.enable_write;

-- A source of unknown size changes paths in mid-statement and loses no row.
TRUNCATE t;
CREATE FUNCTION numbers(n int) RETURNS SETOF int LANGUAGE plpgsql ROWS 1
AS $$BEGIN RETURN QUERY SELECT generate_series(1, n); END$$;
SELECT regexp_replace(compare($$INSERT INTO t SELECT n, n % 3 FROM numbers(20000) n$$), ', by .*', '');
SELECT * FROM (SELECT partition, rows FROM braid.last_write_partitions()) p ORDER BY partition::text;
