-- CREATE TABLE AS, SELECT INTO and materialized views.
\getenv root PG_ABS_SRCDIR
\set ECHO none
\i :root/sql/setup.sql

-- Runs statements that fill the table `made`, and takes them back.
CREATE FUNCTION make(statement text, compared text, braid bool, OUT outcome text, OUT how text) LANGUAGE plpgsql AS $$
DECLARE
    row_count bigint;
    last_id bigint := (SELECT coalesce(max(id), 0) FROM braid.recent_writes);
BEGIN
    PERFORM set_config('braid.enable_write', braid::text, true);
    EXECUTE statement;
    GET DIAGNOSTICS row_count = ROW_COUNT;
    RESET ROLE;
    SELECT command || CASE WHEN worker_rows > 0 THEN ' by workers' ELSE ' by the leader' END
           || coalesce(E'\n  ' || nullif(array_to_string(fallback_reasons, E'\n  '), ''), '')
    INTO how FROM braid.recent_writes WHERE id > last_id ORDER BY id DESC LIMIT 1;
    SELECT concat_ws(E'\n', row_count || ' rows', (contents('made', compared)).digest, relowner, relpersistence, reloptions,
                     relacl, (SELECT array_agg((attname, atttypid, atttypmod, attcollation) ORDER BY attnum)
                              FROM pg_attribute WHERE attrelid = c.oid))
    INTO outcome FROM pg_class c WHERE oid = 'made'::regclass;
    RAISE SQLSTATE 'UNDO0';
EXCEPTION
    WHEN SQLSTATE 'UNDO0' THEN
    WHEN OTHERS THEN
        outcome := SQLSTATE || ' ' || SQLERRM;
END $$;

CREATE FUNCTION compare_made(statement text, compared text DEFAULT 't.*') RETURNS text LANGUAGE sql
BEGIN ATOMIC
    SELECT CASE WHEN stock.outcome = braid.outcome
                THEN concat_ws('; ', 'as stock: ' || split_part(braid.outcome, E'\n', 1), braid.how)
                ELSE format('DIFFERENT: %s on stock, %s on pg_braid', stock.outcome, braid.outcome) END
    FROM make(statement, compared, false) stock, make(statement, compared, true) braid;
END;
CREATE OR REPLACE FUNCTION contents(target regclass, compared text, OUT tables bigint, OUT digest text)
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT md5(string_agg(line, '','' ORDER BY line)) FROM (SELECT ROW(%s)::text AS line FROM %s t) lines',
                   compared, target) INTO digest;
END $$;

-- Every form of the command.
SELECT compare_made($$CREATE TABLE made AS TABLE source$$);
SELECT compare_made($$CREATE UNLOGGED TABLE made (a, b) WITH (fillfactor = 40) AS
                      SELECT id, note::varchar(9) COLLATE "C", 1 AS one, NULL::date FROM source$$);
SELECT compare_made($$CREATE TABLE made AS SELECT FROM source$$, '1');
SELECT compare_made($$CREATE TABLE made AS SELECT * FROM source WHERE id < 0$$);
SELECT compare_made($$CREATE TABLE made AS TABLE source WITH NO DATA$$);
SELECT compare_made($$CREATE TEMP TABLE made AS SELECT kind, id % 500 AS n, count(*) FROM source GROUP BY 1, 2$$);
SELECT compare_made($$CREATE MATERIALIZED VIEW made AS TABLE source$$);
SELECT compare_made($$CREATE MATERIALIZED VIEW made AS TABLE source WITH NO DATA; CREATE INDEX ON made (id);
                      REFRESH MATERIALIZED VIEW made$$);
SELECT compare_made($$CREATE MATERIALIZED VIEW made AS TABLE source; CREATE UNIQUE INDEX ON made (id);
                      UPDATE source SET note = 'new' WHERE id % 2 = 0; REFRESH MATERIALIZED VIEW CONCURRENTLY made$$);
PREPARE some_rows(int) AS SELECT id, note FROM source WHERE id > $1;
SELECT compare_made($$CREATE TABLE made AS EXECUTE some_rows(100)$$);
SET plan_cache_mode = force_generic_plan;
SELECT compare_made($$CREATE TABLE made AS EXECUTE some_rows(200)$$);
EXECUTE some_rows(2999);
RESET plan_cache_mode;
\set QUIET off
SELECT * INTO selected FROM source;
CREATE TABLE IF NOT EXISTS selected AS TABLE source;
\set QUIET on
SELECT command, target, rows, worker_rows FROM braid.recent_writes ORDER BY id DESC LIMIT 1;

-- Each participant writes what it reads, after an exchange too.
SELECT spine(plan_of($$CREATE TABLE made AS TABLE source$$));
SELECT spine(plan_of($$CREATE TABLE made AS EXECUTE some_rows(1)$$));
SELECT plan_of($$CREATE TABLE made AS SELECT count(*) FROM source GROUP BY id$$)::text ~ 'BraidExchange' AS exchanges,
       plan_of($$CREATE TABLE made AS SELECT count(*) FROM source GROUP BY id$$)::text ~ 'Gather' AS gathers;
SELECT compare_made($$CREATE TABLE made AS SELECT count(*) FROM source GROUP BY id$$);
SELECT compare_made($$CREATE TABLE made AS SELECT id, rank() OVER (PARTITION BY kind ORDER BY id) FROM source$$);
SELECT compare_made($$CREATE TABLE made AS SELECT a.id, b.note FROM source a JOIN source b ON a.id = b.id + 1
                      WHERE a.id > (SELECT min(id) FROM source)$$);
SELECT compare_made($$CREATE TABLE made AS SELECT kind FROM source UNION SELECT id FROM source$$);
SELECT compare_made($$CREATE TABLE made AS SELECT 1 AS one FROM source LIMIT 1000$$);
SELECT compare_made($$CREATE TABLE made AS SELECT gen_random_uuid() a, gen_random_uuid() b FROM source$$, 'a = b');
SELECT plan_of($$CREATE TABLE explained AS TABLE source$$, 'ANALYZE, VERBOSE') -> 'Rows per Writer' ->> 0 AS by_leader;
SELECT count(*) FROM explained;

-- The order on disk is the query's, page for page. Large values do not upset that.
SELECT compare_made($$CREATE TABLE made AS SELECT id, noise(id, id % 90) FROM source ORDER BY md5(note)$$, 'ctid, t.*');
SELECT compare_made($$CREATE TABLE made AS WITH final AS (TABLE source ORDER BY id DESC) TABLE final$$, 'ctid, t.*');
SELECT compare_made($$CREATE TABLE made WITH (fillfactor = 10) AS SELECT generate_series(1, 9000)$$, 'ctid, t.*');
SELECT spine(plan_of($$CREATE TEMP TABLE made AS SELECT id FROM source ORDER BY note$$));

-- Functions follow the rules of a load.
CREATE SEQUENCE numbers;
CREATE TABLE log (id int);
CREATE FUNCTION doubled(n int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN 2 * n; END';
CREATE FUNCTION logged(n int) RETURNS int LANGUAGE sql AS 'INSERT INTO log VALUES (n) RETURNING id';
CREATE FUNCTION so_far() RETURNS bigint LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT count(*) FROM made); END';
SELECT spine(plan_of($$CREATE TABLE made AS SELECT doubled(id) FROM source$$));
SELECT compare_made($$CREATE TABLE made AS SELECT doubled(id) FROM source$$);
SELECT compare_made($$CREATE TABLE made AS SELECT id, nextval('numbers') n FROM source$$, 'id, n - min(n) OVER ()');
SELECT compare_made($$CREATE TABLE made AS SELECT logged(id) FROM source$$);
SELECT compare_made($$CREATE TABLE made AS SELECT so_far() FROM source WHERE id <= 100$$);
SELECT compare_made($$CREATE TABLE made AS SELECT * FROM source FOR SHARE$$);

-- Errors, and tables of other kinds.
SELECT compare_made($$CREATE TABLE made AS SELECT 1 / (id - 2000) FROM source$$);
SELECT compare_made(format('CREATE TABLE made AS SELECT %s FROM source',
                           (SELECT string_agg('id::bigint AS c' || n, ', ') FROM generate_series(1, 1100) n)));
CREATE ACCESS METHOD regress_heap TYPE TABLE HANDLER heap_tableam_handler;
SELECT compare_made($$CREATE TABLE made USING regress_heap AS SELECT id, count(*) FROM source GROUP BY id$$);
DROP ACCESS METHOD regress_heap;

-- Privileges. A refresh runs as the view's owner, restricted, and its rows are frozen.
CREATE ROLE regress_owner;
GRANT CREATE ON SCHEMA test TO regress_owner;
SELECT compare_made($$SET LOCAL ROLE regress_owner; CREATE TABLE made AS TABLE source$$);
SELECT compare_made($$SET LOCAL ROLE regress_owner; CREATE TABLE made AS TABLE selected$$);
CREATE MATERIALIZED VIEW owned AS SELECT id, current_user AS who FROM source WITH NO DATA;
ALTER MATERIALIZED VIEW owned OWNER TO regress_owner;
REFRESH MATERIALIZED VIEW owned;
SELECT command, target, rows, worker_rows FROM braid.recent_writes ORDER BY id DESC LIMIT 1;
SELECT who, count(*) FROM owned GROUP BY who;
DROP OWNED BY regress_owner;
DROP ROLE regress_owner;

-- Event triggers fire once, around the rows.
CREATE FUNCTION announce() RETURNS event_trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE '% of %, with % rows in the source', TG_EVENT, TG_TAG, (SELECT count(*) FROM source);
END $$;
CREATE EVENT TRIGGER regress_start ON ddl_command_start WHEN TAG IN ('CREATE TABLE AS') EXECUTE FUNCTION announce();
CREATE EVENT TRIGGER regress_end ON ddl_command_end WHEN TAG IN ('CREATE TABLE AS') EXECUTE FUNCTION announce();
CREATE TABLE announced AS TABLE source;
SELECT command, target, rows, worker_rows FROM braid.recent_writes ORDER BY id DESC LIMIT 1;
DROP EVENT TRIGGER regress_start, regress_end;
