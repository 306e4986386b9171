-- BraidAppend returns what the server's own Append does, in every kind of plan.
\getenv root PG_ABS_SRCDIR
\set ECHO none
\i :root/sql/setup.sql

CREATE FUNCTION appends_in(plan jsonb) RETURNS SETOF jsonb LANGUAGE sql
AS $$ SELECT jsonb_path_query(plan, 'strict $.** ? (@."Custom Plan Provider" == "BraidAppend")') $$;

CREATE FUNCTION workers_for(query text) RETURNS int LANGUAGE sql
RETURN jsonb_path_query_first(plan_of(query), '$.**."Workers Planned"')::int;

CREATE FUNCTION answer(query text, braid bool) RETURNS text LANGUAGE plpgsql SET braid.enable_append = on AS $$
DECLARE
    digest text;
BEGIN
    PERFORM set_config('braid.enable_append', braid::text, true);
    EXECUTE 'CREATE TEMP TABLE answer AS ' || query;
    SELECT count(*) || ' rows ' || coalesce(md5(string_agg(a::text, ',' ORDER BY a::text)), '') INTO digest FROM answer a;
    DROP TABLE answer;
    RETURN digest;
END $$;

-- Compares the rows with stock's, and describes each BraidAppend after a run.
CREATE FUNCTION check_query(query text) RETURNS text LANGUAGE sql AS $$
    SELECT CASE WHEN stock = answer(query, true) THEN 'as stock: ' || split_part(stock, ' ', 1) || ' rows' ELSE 'DIFFERENT' END
           || coalesce((SELECT string_agg(format('; %s partial, %s whole, %s removed, %s entered',
                            node -> 'Partial Subplans', node -> 'Non-partial Subplans', node -> 'Subplans Removed',
                            jsonb_array_length(jsonb_path_query_array(node, '$."Participants per Subplan"[*] ? (@ != "0")'))), '')
                        FROM appends_in(plan) node), '; no BraidAppend')
           || CASE WHEN plan @? '$.** ? (@."Workers Launched" > 0)' THEN '; in workers' ELSE '' END
    FROM answer(query, false) stock, plan_of(query, 'ANALYZE') plan
$$;

CREATE FUNCTION explained(options text, query text, pattern text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    output text;
BEGIN
    FOR output IN EXECUTE format('EXPLAIN (COSTS OFF, %s) %s', options, query) LOOP
        RETURN QUERY SELECT trim(line) FROM string_to_table(output, E'\n') line WHERE line ~ pattern;
    END LOOP;
END $$;

CREATE PROCEDURE create_hashed(name text, leaves int, row_count int) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TABLE %I (id int) PARTITION BY HASH (id)', name);
    FOR leaf IN 0..leaves - 1 LOOP
        EXECUTE format('CREATE TABLE %I PARTITION OF %I FOR VALUES WITH (MODULUS %s, REMAINDER %s)',
                       name || '_' || leaf, name, leaves, leaf);
    END LOOP;
    EXECUTE format('INSERT INTO %I SELECT generate_series(1, %s); ANALYZE %1$I', name, row_count);
END $$;

-- One writer, so that the tables have the same size in every run.
SET braid.enable_write = off;
CALL create_target('t');
CALL create_target('u');
INSERT INTO t SELECT * FROM source;
INSERT INTO u SELECT * FROM source WHERE id % 2 = 0;
ALTER TABLE t_1 SET (parallel_workers = 0);
ANALYZE t, u;

-- Worker counts follow the rows, and are never below stock's. Nothing is forced.
SET braid.force = off;
SET max_parallel_workers_per_gather = 8;
SET min_parallel_table_scan_size = '256kB';
SET parallel_setup_cost = 10;
CREATE TABLE one AS SELECT generate_series(1, 100000) id;
ANALYZE one;
CALL create_hashed('eight', 8, 100000);
CALL create_hashed('many', 500, 100000);
SELECT name, workers_for('SELECT count(*) FROM ' || name) FROM unnest('{one,eight,many}'::text[]) name;
SET max_parallel_workers_per_gather = 1;
SELECT workers_for('SELECT count(*) FROM many');
RESET parallel_setup_cost;

-- On default costs: a large table gets the node and a small one does not.
RESET min_parallel_table_scan_size;
SELECT check_query($$SELECT count(*) FROM eight WHERE md5(md5(md5(md5(id::text)))) < '8'$$);
SELECT check_query($$SELECT count(*) FROM u$$);

-- Sub-plans that cannot be split are worth one worker only if the leader counts.
\set halves 'SELECT count(DISTINCT id) FROM one UNION ALL SELECT count(DISTINCT -id) FROM one'
SELECT check_query(:'halves');
SELECT check_query($$SELECT count(DISTINCT id) FROM one UNION ALL SELECT avg(DISTINCT -id) FROM one$$);
SET braid.enable_append = off;
SELECT spine(plan_of(:'halves'));
RESET braid.enable_append;

SET braid.force = on;
SET max_parallel_workers_per_gather = 2;
SET min_parallel_table_scan_size = 0;
SET parallel_leader_participation = off;

-- Partitions, inheritance and UNION ALL.
SELECT check_query($$SELECT * FROM t$$);
SELECT check_query($$SELECT kind, sum(id) FROM t GROUP BY kind$$);
CREATE TABLE parent (id int, note text);
CREATE TABLE child (extra int, note text, id int);
ALTER TABLE child INHERIT parent;
INSERT INTO parent SELECT id, note FROM source;
INSERT INTO child SELECT kind, note, -id FROM source;
ANALYZE parent, child;
SELECT check_query($$SELECT tableoid AS origin, parent FROM parent$$);
SELECT check_query($$SELECT id FROM t UNION ALL SELECT id FROM parent UNION ALL SELECT 7$$);

-- Partitionwise joins and aggregates.
SET enable_partitionwise_join = on;
SET enable_partitionwise_aggregate = on;
SELECT check_query($$SELECT t.note, u.id FROM t JOIN u USING (kind, id)$$);
SET braid.enable_exchange = off;
SELECT check_query($$SELECT kind, count(DISTINCT note) FROM u GROUP BY kind$$);
SELECT check_query($$SELECT kind, count(DISTINCT note) FROM u GROUP BY kind ORDER BY 2$$);
SELECT check_query($$SELECT id % 5, count(*) FROM u GROUP BY 1$$);
RESET braid.enable_exchange;
RESET enable_partitionwise_join;
RESET enable_partitionwise_aggregate;

-- The source of a load.
CALL create_target('copied');
RESET braid.enable_write;
SELECT compare($$INSERT INTO copied SELECT * FROM t$$);
SELECT jsonb_array_length(node -> 'Participants per Subplan'), node -> 'Participants per Subplan' -> 1
FROM appends_in(plan_of($$INSERT INTO copied SELECT * FROM t$$, 'ANALYZE')) node;

-- Pruning at plan time, at start-up and at run time.
SELECT check_query($$SELECT * FROM t WHERE kind IN (0, 1)$$);
SELECT check_query($$SELECT * FROM t WHERE kind >= (now() > '2000-01-01')::int$$);
SELECT check_query($$SELECT * FROM t WHERE kind = (SELECT max(kind) FROM source)$$);
SELECT check_query($$SELECT * FROM t WHERE kind = (SELECT 9)$$);
SET plan_cache_mode = force_generic_plan;
PREPARE of_kinds(int, int) AS SELECT * FROM t WHERE kind IN ($1, $2);
SELECT kinds, check_query(format('EXECUTE of_kinds(%s)', kinds)) FROM unnest(ARRAY['1, 2', '0, 1', '0, 2', '1, 1', '8, 9']) kinds;
RESET plan_cache_mode;

-- Nested-loop parameters prune a plain Append on the inner side, under a BraidAppend's rows.
CREATE INDEX ON u (id);
SET enable_hashjoin = off;
SET enable_mergejoin = off;
SELECT check_query($$SELECT u.note FROM t JOIN u USING (kind, id) WHERE t.note LIKE '%00'$$);

-- Rescans of the Gather, also after a scan that a LIMIT stopped. The limits fall, because the server's workers keep
-- the first one.
SET enable_material = off;
\set thrice 'SELECT * FROM (VALUES (1), (2), (3)) v (n) LEFT JOIN '
SELECT check_query(:'thrice' || '(SELECT count(*) FROM t) s ON true');
SELECT n, count(*) FROM (VALUES (1), (2), (3)) v (n), LATERAL (SELECT id FROM t LIMIT 2100 / n) s GROUP BY n ORDER BY n;
SELECT count(*) FROM appends_in(plan_of($$SELECT * FROM (VALUES (1), (2)) v (n), LATERAL (SELECT id FROM t LIMIT 2100 / n) s$$));
RESET enable_hashjoin;
RESET enable_mergejoin;
RESET enable_material;

-- A cursor, and a parallel plan that gets no workers.
BEGIN;
DECLARE walk SCROLL CURSOR FOR SELECT id FROM t ORDER BY id;
FETCH 2 FROM walk;
FETCH LAST FROM walk;
FETCH PRIOR FROM walk;
COMMIT;
SET max_parallel_workers = 0;
SELECT check_query($$SELECT * FROM t$$);
RESET max_parallel_workers;

-- A LIMIT bounds the sorts of the sub-plans, in a worker too.
\set sorted '(SELECT * FROM t_1 ORDER BY note) UNION ALL (SELECT * FROM t_1 ORDER BY note DESC) LIMIT 100'
SELECT DISTINCT method FROM appends_in(plan_of(:'sorted', 'ANALYZE')) node, jsonb_path_query(node, '$.**."Sort Method"') method;

-- Ordered LIMIT plans stay as they are.
CREATE INDEX ON u (kind, id);
CREATE FUNCTION stock_plan_of(query text) RETURNS jsonb LANGUAGE sql SET braid.enable_append = off RETURN plan_of(query);
SET braid.force = off;
SELECT spine(plan_of(query)), plan_of(query) = stock_plan_of(query)
FROM unnest(ARRAY['SELECT * FROM u ORDER BY id LIMIT 5', 'SELECT * FROM u ORDER BY kind, id LIMIT 5']) query;
SET braid.force = on;

-- EXPLAIN. With one participant, the counters are certain.
EXPLAIN (COSTS OFF) SELECT count(*) FROM t;
EXPLAIN (COSTS OFF, VERBOSE) SELECT note FROM t WHERE kind >= (now() > '2000-01-01')::int;
SET max_parallel_workers = 0;
SELECT explained('ANALYZE, FORMAT ' || format, $$SELECT * FROM t WHERE kind = (SELECT 1)$$, 'Subplans|Participants|<Item>\d|- "\d')
FROM unnest('{text,json,yaml,xml}'::text[]) format;
SELECT explained('ANALYZE', $$SELECT * FROM many WHERE id = (SELECT 1)$$, 'Subplans|Participants');

-- Switched off, the plan is the server's.
SET braid.enable_append = off;
SET parallel_setup_cost = 0;
RESET parallel_leader_participation;
EXPLAIN (COSTS OFF) SELECT count(*) FROM t;

-- Or the next test would drop all these tables in one transaction.
DROP TABLE many;
