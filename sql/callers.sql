-- Places that an INSERT can run from.
\getenv root PG_ABS_SRCDIR
\set ECHO none
\i :root/sql/setup.sql

CALL create_target('t');

-- The command tag, savepoints and rollback.
\set QUIET off
BEGIN;
INSERT INTO t SELECT * FROM source WHERE kind = 0;
SAVEPOINT s;
INSERT INTO t SELECT * FROM source;
TABLE written;
SELECT count(*) FROM t;
ROLLBACK TO s;
INSERT INTO t SELECT * FROM source WHERE kind = 1;
TABLE written;
SELECT count(*), count(DISTINCT xmin::text) FROM t;
ROLLBACK;
\set QUIET on
SELECT count(*) FROM t;

-- A generic plan takes parameters, and follows changes to leaves that it does not depend on.
CREATE FUNCTION mark() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN NEW.note := 'marked'; RETURN NEW; END$$;
CREATE FUNCTION accept(int) RETURNS bool LANGUAGE plpgsql AS $$BEGIN RETURN true; END$$;
SET plan_cache_mode = force_generic_plan;
PREPARE load(int, text) AS INSERT INTO t SELECT id, kind, $2 FROM source WHERE id <= $1;
EXECUTE load(300, 'first');
TABLE written;
CREATE TRIGGER mark BEFORE INSERT ON t_1 FOR EACH ROW EXECUTE FUNCTION mark();
EXECUTE load(600, 'with a trigger');
DROP TRIGGER mark ON t_1;
ALTER TABLE t_2 ADD CHECK (accept(id));
EXECUTE load(900, 'with a check');
TABLE written;
-- Functions are proved again at each run, those of the query too.
PREPARE filtered AS INSERT INTO t SELECT id, 0, 'filtered' FROM source WHERE accept(id) AND id <= 30;
EXECUTE filtered;
TABLE written;
CREATE TABLE accepted (id int);
CREATE OR REPLACE FUNCTION accept(int) RETURNS bool LANGUAGE plpgsql
AS $$BEGIN INSERT INTO accepted VALUES ($1); RETURN true; END$$;
EXECUTE load(30, 'unsafe');
TABLE written;
ALTER TABLE t_2 DROP CONSTRAINT t_2_id_check;
EXECUTE filtered;
TABLE written;
CREATE OR REPLACE FUNCTION accept(int) RETURNS bool LANGUAGE plpgsql AS $$BEGIN RETURN true; END$$;
EXECUTE filtered;
TABLE written;
SELECT note, count(*) FROM t GROUP BY note ORDER BY note;
SET braid.enable_write = off;
SELECT spine(plan_of($$EXECUTE load(1, '')$$));
RESET braid.enable_write;
SELECT spine(plan_of($$EXECUTE load(1, '')$$));
RESET plan_cache_mode;
TRUNCATE t;

-- PL/pgSQL: variables, ROW_COUNT, FOUND, and a good load after a failed one.
DO $$
DECLARE
    notes text[] := '{a, b}';
    inserted bigint;
BEGIN
    notes[3] := 'c';
    FOR divisor IN 0..1 LOOP
        BEGIN
            INSERT INTO t SELECT id + 0 / (3000 - id + divisor), kind, notes[kind + 1] FROM source;
            GET DIAGNOSTICS inserted = ROW_COUNT;
            RAISE NOTICE '% rows, found %, %', inserted, FOUND, (TABLE written);
        EXCEPTION WHEN division_by_zero THEN
            RAISE NOTICE 'failed and left % rows', (SELECT count(*) FROM t);
        END;
    END LOOP;
    INSERT INTO t SELECT * FROM source WHERE id < 0;
    RAISE NOTICE 'found %', FOUND;
END $$;
SELECT note, count(*) FROM t GROUP BY note ORDER BY note;
TRUNCATE t;

-- A procedure that ends its transactions, and one that loads inside a loop over a query.
DO $$
DECLARE
    wanted int;
BEGIN
    FOR wanted IN SELECT generate_series(0, 2) LOOP
        INSERT INTO t SELECT * FROM source WHERE kind = wanted;
        RAISE NOTICE '%', (TABLE written);
        IF wanted = 1 THEN ROLLBACK; ELSE COMMIT; END IF;
    END LOOP;
END $$;
SELECT kind, count(*) FROM t GROUP BY kind ORDER BY kind;
TRUNCATE t;

-- SQL functions.
CREATE FUNCTION load_text(n int) RETURNS bigint LANGUAGE sql
AS $$INSERT INTO t SELECT * FROM source WHERE id <= n; SELECT count(*) FROM t$$;
CREATE FUNCTION load_atomic(n int) RETURNS void LANGUAGE sql
BEGIN ATOMIC INSERT INTO t SELECT g, 0 FROM generate_series(1, n) g; END;
SELECT load_text(n) FROM generate_series(1000, 2000, 1000) n;
TABLE written;
SELECT load_atomic(500);
TABLE written;
SELECT count(*) FROM t;
TRUNCATE t;

-- Statement triggers fire once, around all rows. The load does not see what its BEFORE trigger wrote.
CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE '% on %: % rows', TG_WHEN, TG_TABLE_NAME, (SELECT count(*) FROM t);
    UPDATE source SET note = TG_WHEN WHERE id = 1;
    RETURN NULL;
END $$;
CREATE TRIGGER first BEFORE INSERT ON t EXECUTE FUNCTION announce();
CREATE TRIGGER last AFTER INSERT ON t EXECUTE FUNCTION announce();
CREATE TRIGGER never AFTER INSERT ON t_1 EXECUTE FUNCTION announce();
INSERT INTO t SELECT * FROM source;
TABLE written;
SELECT note FROM t WHERE id = 1;
INSERT INTO t SELECT * FROM source WHERE id < 0;
DROP TRIGGER first ON t;
DROP TRIGGER last ON t;

-- With no free worker the leader does it all.
TRUNCATE t;
SET max_parallel_workers = 0;
SELECT compare($$INSERT INTO t SELECT * FROM source$$);
SELECT compare($$INSERT INTO t SELECT g, g % 3 FROM generate_series(1, 3000) g$$);
