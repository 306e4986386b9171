-- Every test includes this file, so that each can run alone. Run as a test, it checks the comparison itself.
\set ECHO none
\pset format unaligned
\pset tuples_only on
SET client_min_messages = error;
LOAD 'pg_braid';
CREATE EXTENSION IF NOT EXISTS pg_braid;
DROP SCHEMA IF EXISTS test CASCADE;
CREATE SCHEMA test;
GRANT USAGE ON SCHEMA test TO PUBLIC;
RESET client_min_messages;

SET search_path = test;
SET DateStyle = ISO;
SET TimeZone = UTC;
SET jit = off;
SET max_parallel_workers_per_gather = 2;
SET min_parallel_table_scan_size = 0;
SET braid.force = on;

CREATE TABLE source AS SELECT id, id % 3 AS kind, 'note ' || id AS note FROM generate_series(1, 3000) id;
ANALYZE source;
GRANT SELECT ON source TO PUBLIC;

-- Makes a table like source with the leaves <name>_0 to <name>_2, one for each kind.
CREATE PROCEDURE create_target(name text, more_columns text DEFAULT '') LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TABLE %I (id int, kind int, note text %s) PARTITION BY LIST (kind)', name, more_columns);
    FOR kind IN 0..2 LOOP
        EXECUTE format('CREATE TABLE %I PARTITION OF %I FOR VALUES IN (%s)', name || '_' || kind, name, kind);
    END LOOP;
END $$;

-- Text that does not compress, 32 bytes a piece.
CREATE FUNCTION noise(seed int, pieces int) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN (SELECT string_agg(md5(seed || ':' || piece), '') FROM generate_series(1, pieces) piece);

-- Who wrote the last load, and why.
CREATE VIEW written AS
SELECT CASE WHEN worker_rows = 0 THEN 'by the leader' WHEN worker_rows = rows THEN 'by workers' ELSE 'by both' END
       || coalesce(E'\n  ' || nullif(array_to_string(fallback_reasons, E'\n  '), ''), '') AS how
FROM braid.last_write();
GRANT SELECT ON written TO PUBLIC;

CREATE FUNCTION plan_of(statement text, options text DEFAULT 'COSTS OFF') RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE format('EXPLAIN (FORMAT JSON, %s) %s', options, statement) INTO plan;
    RETURN plan -> 0 -> 'Plan';
END $$;

CREATE FUNCTION braid_node(plan jsonb) RETURNS jsonb LANGUAGE sql
RETURN jsonb_path_query_first(plan, '$.** ? (@."Custom Plan Provider" == "BraidInsert")');

-- The nodes of a plan from the top down, along the outer side.
CREATE FUNCTION spine(plan jsonb) RETURNS text LANGUAGE sql STRICT AS $$
    SELECT concat_ws(' > ',
        CASE WHEN (plan -> 'Parallel Aware')::bool THEN 'Parallel ' ELSE '' END
            || coalesce(plan ->> 'Custom Plan Provider', plan ->> 'Node Type'),
        spine(jsonb_path_query_first(plan, '$.Plans[*] ? (@."Parent Relationship" like_regex "Outer|Subquery")')))
$$;

CREATE FUNCTION contents(target regclass, compared text, OUT tables bigint, OUT digest text)
LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    EXECUTE format('SELECT count(DISTINCT tableoid), md5(string_agg(line, '','' ORDER BY line))
                    FROM (SELECT tableoid, ROW(tableoid, %s)::text COLLATE "C" AS line FROM %s t) lines', compared, target)
    INTO tables, digest;
END $$;

-- Runs a statement and takes it back.
CREATE FUNCTION attempt(statement text, target regclass, compared text, braid bool,
                        OUT outcome text, OUT digest text, OUT how text) LANGUAGE plpgsql AS $$
DECLARE
    row_count bigint;
    tables bigint;
    detail text;
    context text;
BEGIN
    PERFORM set_config('braid.enable_write', braid::text, true);
    EXECUTE statement;
    GET DIAGNOSTICS row_count = ROW_COUNT;
    how := concat_ws(' source, ', braid_node(plan_of(statement)) ->> 'Source', (SELECT w.how FROM written w));
    SELECT * INTO tables, digest FROM contents(target, compared);
    outcome := format('%s rows, %s tables', row_count, tables);
    RAISE SQLSTATE 'UNDO0';
EXCEPTION
    WHEN SQLSTATE 'UNDO0' THEN
    WHEN OTHERS THEN
        GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, context = PG_EXCEPTION_CONTEXT;
        outcome := concat_ws(E'\n  ', SQLSTATE || ' ' || SQLERRM, nullif(detail, ''));
        how := CASE WHEN SQLSTATE ~ '^22' OR SQLERRM ~ 'no partition|partition constraint|domain' THEN 'in any process'
                    WHEN context ~ 'parallel worker' THEN 'in a worker' ELSE 'in the leader' END;
END $$;

-- Runs an INSERT on stock and on pg_braid, and keeps neither. "As stock" means the same row count and the same rows in
-- each table, or else the same SQLSTATE, message and detail.
CREATE FUNCTION compare(statement text, compared text DEFAULT 't.*', target regclass DEFAULT NULL) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    stock record;
    braid record;
BEGIN
    target := coalesce(target, substring(statement FROM 'INSERT INTO ("[^"]+"|\w+)')::regclass);
    stock := attempt(statement, target, compared, false);
    braid := attempt(statement, target, compared, true);
    IF (stock.outcome, stock.digest) IS DISTINCT FROM (braid.outcome, braid.digest) THEN
        RETURN format('DIFFERENT: %s on stock, %s on pg_braid', stock.outcome, braid.outcome);
    END IF;
    RETURN format('as stock: %s; %s', braid.outcome, braid.how);
END $$;

\if :{?root}
\else
\set ECHO all
CALL create_target('t');
SELECT compare($$INSERT INTO t SELECT * FROM source$$);
-- It notices other values, other partitions, another count and another error.
SELECT compare($$INSERT INTO t SELECT id, kind, current_setting('braid.enable_write') FROM source$$);
SELECT compare($$INSERT INTO t SELECT id, current_setting('braid.enable_write')::bool::int FROM source$$, 'id');
SELECT compare($$INSERT INTO t SELECT * FROM source WHERE current_setting('braid.enable_write')::bool$$);
SELECT compare($$INSERT INTO t SELECT current_setting('braid.enable_write')::int FROM source$$);
\endif
\set ECHO all
