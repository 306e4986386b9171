-- Where a user's function runs, by what its body does and where it is used. No function here has a PARALLEL label.
\getenv root PG_ABS_SRCDIR
\set ECHO none
\i :root/sql/setup.sql

CALL create_target('t', ', extra int');
CREATE TABLE rates AS SELECT 2 AS rate;
CREATE TEMP TABLE own_rates AS TABLE rates;
CREATE TABLE log (n int);
CREATE SEQUENCE numbers;
CREATE ROLE regress_loader;
GRANT ALL ON t, t_1, rates, own_rates, log, numbers TO regress_loader;
SET parallel_leader_participation = off;
SET test.probe = off;
SELECT set_config('test.leader', pg_backend_pid()::text, false) AS leader \gset

-- With test.probe on, this fails and says which process ran it.
CREATE FUNCTION process_id() RETURNS int LANGUAGE internal IMMUTABLE PARALLEL SAFE AS 'pg_backend_pid';
CREATE FUNCTION probe() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('test.probe')::bool THEN
        RAISE '%', CASE WHEN process_id() = current_setting('test.leader')::int THEN 'leader' ELSE 'writers' END;
    END IF;
END $$;
CREATE FUNCTION f(n int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN n; END';
CREATE FUNCTION fixed(n int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN f(n); END';
CREATE FUNCTION edit() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.extra := f(NEW.id); RETURN NEW; END';

CREATE TABLE bodies (name text, body text);
INSERT INTO bodies VALUES
    ('plain', '/* EXCEPTION: INSERT INTO log, nextval() */ RETURN n;'),
    ('reads a table', 'RETURN n * (SELECT rate FROM rates);'),
    ('temporary table', 'RETURN n * (SELECT rate FROM own_rates);'),
    ('exception block', 'BEGIN RETURN 1000 / (n % 7); EXCEPTION WHEN division_by_zero THEN RETURN 0; END;'),
    ('sequence', 'RETURN sign(nextval(''numbers''));'),
    ('reads the target', 'RETURN (SELECT count(*) FROM t_1);'),
    ('writes', 'INSERT INTO log VALUES (n); RETURN n;');

-- Gives, for each body, where it ran, or that the load fell back. It keeps nothing.
CREATE FUNCTION try_bodies(change text, statement text DEFAULT 'INSERT INTO t SELECT * FROM source WHERE id <= 300')
RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    tried bodies;
    outcome text;
BEGIN
    FOR tried IN TABLE bodies LOOP
        BEGIN
            EXECUTE format('CREATE OR REPLACE FUNCTION f(n int) RETURNS int LANGUAGE plpgsql AS %L',
                           'BEGIN PERFORM probe(); ' || tried.body || ' END');
            EXECUTE change;
            outcome := compare(statement);
            IF outcome ~ '^as stock.*by workers$' THEN
                SET LOCAL test.probe = on;
                EXECUTE statement;
            END IF;
            RAISE '%', CASE WHEN outcome ~ '^as stock.*by the leader\n' THEN 'falls back' ELSE outcome END;
        EXCEPTION WHEN raise_exception THEN
            RETURN NEXT tried.name || ': ' || SQLERRM;
        END;
    END LOOP;
END $$;

SELECT try_bodies('', 'INSERT INTO t SELECT *, f(id) FROM source WHERE id <= 300');
SELECT try_bodies('ALTER TABLE t ALTER extra SET DEFAULT f(1)');
SELECT try_bodies('ALTER TABLE t_1 ADD CHECK (f(id) >= 0)');
SELECT try_bodies('CREATE DOMAIN checked AS int CHECK (f(coalesce(VALUE, 1)) >= 0); ALTER TABLE t ALTER extra TYPE checked');
SELECT try_bodies('ALTER TABLE t ADD made int GENERATED ALWAYS AS (fixed(id)) STORED');
SELECT try_bodies('CREATE INDEX ON t_1 (fixed(id))');
SELECT try_bodies('CREATE INDEX ON t_1 (id) WHERE fixed(id) > 0');
SELECT try_bodies('CREATE TRIGGER edit BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION edit()');
SELECT try_bodies('ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t WITH CHECK (f(id) >= 0);
                   SET ROLE regress_loader');

-- A partition key, and an operator class.
CREATE FUNCTION order_of(a int, b int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$BEGIN RETURN btint4cmp(a, b); END$$;
CREATE OPERATOR CLASS own_ops FOR TYPE int USING btree AS
    OPERATOR 1 <, OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >, FUNCTION 1 order_of(int, int);
CREATE TABLE keyed (id int) PARTITION BY RANGE (fixed(id) own_ops);
CREATE TABLE keyed_1 PARTITION OF keyed FOR VALUES FROM (0) TO (4000);
CREATE INDEX ON keyed (id own_ops);
SELECT compare($$INSERT INTO keyed SELECT id FROM source$$);
SELECT compare($$INSERT INTO keyed_1 SELECT id FROM source$$);

-- A reason names the function and the line, however the call is reached, and all come at once.
CREATE OR REPLACE FUNCTION f(n int) RETURNS int LANGUAGE plpgsql AS $$
BEGIN
    IF n > 2990 THEN
        INSERT INTO log VALUES (n);
    END IF;
    EXECUTE 'SELECT 1';
    RETURN n;
END $$;
CREATE VIEW one AS SELECT f(1) AS value;
CREATE FUNCTION by_view(int) RETURNS int LANGUAGE plpgsql STABLE PARALLEL SAFE AS 'BEGIN RETURN (TABLE one); END';
SELECT compare($$INSERT INTO t SELECT *, by_view(id) FROM source$$);

-- A domain's constraint, also where an input function hides it.
CREATE OR REPLACE FUNCTION f(n int) RETURNS int LANGUAGE sql AS 'INSERT INTO log VALUES (n) RETURNING n';
CREATE DOMAIN checked AS int CHECK (f(VALUE) > 0);
CREATE TYPE holder AS (value checked);
CREATE TYPE span AS RANGE (subtype = checked);
SELECT compare($$INSERT INTO t SELECT id, kind, ('{' || id || '}')::checked[] FROM source$$);
SELECT compare($$INSERT INTO t SELECT id, kind, ('(' || id || ')')::holder FROM source$$);
SELECT compare($$INSERT INTO t SELECT id, kind, ('[' || id || ',)')::span FROM source$$);

-- A cast that to_json() finds by itself.
CREATE TYPE mood AS ENUM ('fine');
CREATE FUNCTION mood_json(mood) RETURNS json LANGUAGE plpgsql AS 'BEGIN RETURN to_json(f(1)); END';
CREATE CAST (mood AS json) WITH FUNCTION mood_json;
SELECT compare($$INSERT INTO t SELECT id, kind, to_json(ROW(id, 'fine'::mood)) FROM source$$);
DROP CAST (mood AS json);

-- A trigger may skip rows and raise errors. One that changes the key fails as on stock.
CREATE OR REPLACE FUNCTION edit() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.note = 'bad' THEN RAISE 'refused %', NEW.id USING ERRCODE = 'check_violation'; END IF;
    IF NEW.note = 'move' THEN NEW.kind := 0; END IF;
    RETURN CASE WHEN NEW.id % 2 = 0 THEN NEW END;
END $$;
CREATE TRIGGER edit BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION edit();
SELECT compare($$INSERT INTO t TABLE source$$);
SELECT compare($$INSERT INTO t SELECT id, kind, CASE id WHEN 1000 THEN 'bad' END FROM source$$);
SELECT compare($$INSERT INTO t SELECT id, kind, CASE id WHEN 1000 THEN 'move' END FROM source$$);
SELECT compare($$INSERT INTO t_1 SELECT id, 1, CASE id WHEN 1000 THEN 'move' END FROM source$$);
ALTER FUNCTION edit SECURITY DEFINER SET work_mem = '1MB';
SELECT compare($$INSERT INTO t TABLE source$$);

-- Code that no call in the trigger's text leads to: an overload for one leaf's rows, a domain in a literal, and what
-- the planner evaluates for a table that is read.
CREATE FUNCTION try_int(text) RETURNS int LANGUAGE plpgsql IMMUTABLE
AS 'BEGIN RETURN $1::int; EXCEPTION WHEN OTHERS THEN RETURN NULL; END';
CREATE FUNCTION of_row(t) RETURNS int RETURN 1;
CREATE FUNCTION of_row(t_1) RETURNS int RETURN try_int($1.note);
CREATE DOMAIN digits AS text CHECK (try_int(VALUE) IS NOT NULL);
CREATE TABLE indexed_rates AS TABLE rates;
SET max_parallel_maintenance_workers = 0;
CREATE INDEX ON indexed_rates (rate) WHERE rate > try_int('1');
CREATE FUNCTION with_trigger(statements text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE OR REPLACE FUNCTION edit() RETURNS trigger LANGUAGE plpgsql AS %L',
                   'BEGIN ' || statements || '; RETURN NEW; END');
    RETURN compare('INSERT INTO t TABLE source');
END $$;
SELECT with_trigger('NEW.extra := of_row(NEW)');
SELECT with_trigger($$NEW.extra := cardinality('{1, 2}'::digits[])$$);
SELECT with_trigger('NEW.extra := (SELECT rate FROM indexed_rates)');

-- A trigger that serves another table too.
SELECT with_trigger($$IF TG_TABLE_NAME = 'other' THEN NEW.total := NEW.price; END IF$$);

-- A STABLE trigger is not trusted for the VOLATILE code that it calls.
CREATE FUNCTION count_rows(OUT n int) LANGUAGE plpgsql AS $$BEGIN EXECUTE 'SELECT count(*) FROM t' INTO n; END$$;
CREATE OR REPLACE FUNCTION edit() RETURNS trigger STABLE LANGUAGE plpgsql
AS 'BEGIN IF NEW.id % 1000 = 0 THEN NEW.extra := count_rows(); END IF; RETURN NEW; END';
SELECT compare($$INSERT INTO t TABLE source$$);
DROP TRIGGER edit ON t;

-- VOLATILE code goes on working after its process has toasted, and a later statement can delete those values.
CREATE OR REPLACE FUNCTION f(n int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN n * (SELECT rate FROM rates); END';
BEGIN;
INSERT INTO t SELECT id, kind, noise(id, 200), f(id) FROM source WHERE id <= 90;
TABLE written;
DELETE FROM t WHERE id % 2 = 0;
UPDATE t SET note = noise(-id, 200);
SELECT count(*), sum(extra), bool_and(note = noise(-id, 200)) FROM t;
ROLLBACK;

-- VOLATILE code sees what a BEFORE STATEMENT trigger wrote.
CREATE FUNCTION raise_rate() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN UPDATE rates SET rate = 5; RETURN NULL; END';
CREATE TRIGGER first BEFORE INSERT ON t EXECUTE FUNCTION raise_rate();
SELECT compare($$INSERT INTO t SELECT *, f(id) FROM source$$);
DROP TRIGGER first ON t;

-- What has a PARALLEL SAFE label and is not VOLATILE needs no proof.
CREATE FUNCTION dynamic(n int) RETURNS int LANGUAGE plpgsql STABLE PARALLEL SAFE
AS $$BEGIN EXECUTE 'SELECT $1 + 1' INTO n USING n; RETURN n; END$$;
SELECT compare($$INSERT INTO t SELECT *, dynamic(id) FROM source$$);

-- A function alone in FROM ends before the first row is written, so it may write too.
CREATE FUNCTION logged() RETURNS SETOF int LANGUAGE sql AS 'INSERT INTO log SELECT generate_series(1, 300) RETURNING n';
SELECT compare($$INSERT INTO t SELECT id, id % 3 FROM logged() id$$);
SELECT compare($$INSERT INTO t SELECT id, id % 3 FROM logged() id$$, target => 'log');
SELECT compare($$INSERT INTO t SELECT logged(), 0$$);

DROP OWNED BY regress_loader;
DROP ROLE regress_loader;
