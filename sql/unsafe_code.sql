-- Code that cannot run beside workers sends the load down the stock path.
\getenv root PG_ABS_SRCDIR
\set ECHO none
\i :root/sql/setup.sql

CALL create_target('t');
CREATE FUNCTION same(n int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$BEGIN RETURN n; END$$;
CREATE FUNCTION order_of(a int, b int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$BEGIN RETURN btint4cmp(a, b); END$$;
CREATE OPERATOR CLASS unsafe_ops FOR TYPE int USING btree AS
    OPERATOR 1 <, OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >, FUNCTION 1 order_of(int, int);

-- Makes a change and loads, then runs the commands in the hints and loads again. It keeps nothing.
CREATE FUNCTION block_and_cure(change text, statement text DEFAULT 'INSERT INTO t SELECT * FROM source', OUT story text)
LANGUAGE plpgsql AS $$
DECLARE
    cure text;
BEGIN
    EXECUTE change;
    story := compare(statement);
    FOR cure IN SELECT substring(unnest(fallback_reasons) FROM 'run: (.*)') FROM braid.last_write() LOOP
        EXECUTE coalesce(cure, '');
    END LOOP;
    story := story || E'\ncured, ' || compare(statement);
    RAISE SQLSTATE 'UNDO0';
EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
END $$;

-- On one leaf only.
SELECT block_and_cure('ALTER TABLE t_1 ADD CHECK (same(id) > 0)');
SELECT block_and_cure('CREATE INDEX on_expression ON t_1 (same(id))');
SELECT block_and_cure('CREATE INDEX on_predicate ON t_1 (id) WHERE same(id) > 0');
SELECT block_and_cure('CREATE INDEX on_class ON t_1 (id unsafe_ops)');
SELECT block_and_cure('DROP TABLE t_1; CREATE TABLE t_1 PARTITION OF t FOR VALUES IN (1) PARTITION BY LIST (same(id));
                       CREATE TABLE t_1_all PARTITION OF t_1 DEFAULT');
SELECT block_and_cure('DROP TABLE t_1; CREATE TABLE t_1 PARTITION OF t FOR VALUES IN (1) PARTITION BY RANGE (id unsafe_ops);
                       CREATE TABLE t_1_all PARTITION OF t_1 FOR VALUES FROM (0) TO (4000)');
SELECT block_and_cure('ALTER FUNCTION same PARALLEL RESTRICTED; ALTER TABLE t_1 ADD CHECK (same(id) > 0)');
SELECT block_and_cure('CREATE OPERATOR ! (RIGHTARG = int, FUNCTION = same); ALTER TABLE t_1 ADD CHECK ((! id) > 0)');

-- In the key above a leaf that is the target, in a generated column, in a default and in the query.
SELECT block_and_cure('CREATE TABLE p (id int) PARTITION BY RANGE (same(id));
                       CREATE TABLE p_1 PARTITION OF p FOR VALUES FROM (0) TO (4000)', 'INSERT INTO p_1 SELECT id FROM source');
SELECT block_and_cure('CREATE TABLE g (LIKE source, copy int GENERATED ALWAYS AS (same(id)) STORED)', 'INSERT INTO g TABLE source');
SELECT block_and_cure('ALTER TABLE t ADD extra int DEFAULT same(length(current_user))');
SELECT block_and_cure('', 'INSERT INTO t SELECT * FROM source WHERE same(id) > 0');

-- In a domain, also where an input function hides it.
CREATE DOMAIN checked AS int CHECK (same(VALUE) > 0);
CREATE DOMAIN nested AS checked;
CREATE TYPE holder AS (value checked);
CREATE TYPE span AS RANGE (subtype = checked);
SELECT block_and_cure('ALTER TABLE t ADD extra nested', 'INSERT INTO t SELECT *, id FROM source');
SELECT block_and_cure('ALTER TABLE t ADD extra checked');
SELECT block_and_cure($$ALTER TABLE t_1 ADD CHECK (('{' || id || '}')::checked[] IS NOT NULL)$$);
SELECT block_and_cure($$ALTER TABLE t_1 ADD CHECK (('(' || id || ')')::holder IS NOT NULL)$$);
SELECT block_and_cure($$ALTER TABLE t_1 ADD CHECK (('[' || id || ',)')::span IS NOT NULL)$$);

-- A PARALLEL SAFE label is not enough for code that advances the command counter.
CREATE FUNCTION queries(n int) RETURNS int LANGUAGE plpgsql VOLATILE PARALLEL SAFE
AS $$BEGIN RETURN n + (SELECT count(*) FROM pg_am WHERE false); END$$;
CREATE FUNCTION catches(n int) RETURNS int LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
AS $$BEGIN RETURN n; EXCEPTION WHEN OTHERS THEN RETURN 0; END$$;
CREATE FUNCTION calls(n int) RETURNS int LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$BEGIN RETURN catches(n); END$$;
CREATE FUNCTION raises(n int) RETURNS int LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE
AS $$BEGIN IF n < 0 THEN RAISE EXCEPTION 'negative'; END IF; RETURN n; END$$;
SELECT block_and_cure('', 'INSERT INTO t SELECT queries(id), kind FROM source');
SELECT block_and_cure('ALTER TABLE t_1 ADD CHECK (queries(id) > 0)',
                      'INSERT INTO t SELECT id, kind, noise(id, 200) FROM source WHERE id <= 60');
SELECT compare($$INSERT INTO t SELECT catches(id), kind FROM source$$);
SELECT compare($$INSERT INTO t SELECT calls(id), kind, noise(id, 200) FROM source WHERE id <= 60$$);
SELECT compare($$INSERT INTO t SELECT raises(id), kind FROM source$$);
CREATE FUNCTION plus(a int, b int DEFAULT queries(0)) RETURNS int IMMUTABLE PARALLEL SAFE RETURN a + b;
SELECT compare($$INSERT INTO t SELECT plus(id), kind FROM source$$);

-- A volatile function sees the rows inserted before it.
CREATE FUNCTION rows_so_far() RETURNS int LANGUAGE sql VOLATILE PARALLEL SAFE AS 'SELECT count(*) FROM t';
SELECT compare($$INSERT INTO t SELECT rows_so_far(), kind FROM source WHERE id <= 100$$);

-- A function alone in FROM ends before the first row is written, so it may write too.
CREATE TABLE log (id int);
CREATE FUNCTION logged() RETURNS SETOF int LANGUAGE sql AS 'INSERT INTO log SELECT generate_series(1, 300) RETURNING id';
SELECT compare($$INSERT INTO t SELECT id, id % 3 FROM logged() id$$);
SELECT compare($$INSERT INTO t SELECT id, id % 3 FROM logged() id$$, target => 'log');
SELECT compare($$INSERT INTO t SELECT logged(), 0$$);
