-- Each hint for a fallback, when followed, gives a parallel load with stock's result.
\getenv root PG_ABS_SRCDIR
\set ECHO none
\i :root/sql/setup.sql

CALL create_target('t');
DELETE FROM source WHERE id > 300;
CREATE TABLE log (id int);
CREATE SEQUENCE numbers;
CREATE ACCESS METHOD regress_heap TYPE TABLE HANDLER heap_tableam_handler;
CREATE FUNCTION on_row() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE TRIGGER on_row BEFORE INSERT ON t_1 FOR EACH ROW EXECUTE FUNCTION on_row();
CREATE PROCEDURE set_trigger(body text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE OR REPLACE FUNCTION on_row() RETURNS trigger LANGUAGE plpgsql AS %L',
                   'DECLARE rows refcursor; n int; BEGIN ' || body || '; RETURN NEW; END');
END $$;

-- Makes a change and loads. Then it runs `cure`, or else the command in the hint, and loads again. It keeps nothing.
CREATE FUNCTION follow(change text, cure text DEFAULT NULL, statement text DEFAULT 'INSERT INTO t TABLE source',
                       rewritten text DEFAULT NULL, OUT story text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE change;
    story := compare(statement);
    EXECUTE coalesce(cure, substring(story FROM '[Rr]un: (.*)'));
    story := story || E'\nthen ' || compare(coalesce(rewritten, statement));
    RAISE SQLSTATE 'UNDO0';
EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
END $$;

SELECT follow($$CREATE FUNCTION in_c(int) RETURNS int LANGUAGE internal IMMUTABLE STRICT AS 'int4abs';
                ALTER TABLE t ADD CHECK (in_c(id) > 0)$$);
SELECT follow('ALTER TABLE t_2 SET ACCESS METHOD regress_heap');
SELECT follow($$CALL set_trigger('INSERT INTO log VALUES (NEW.id)')$$,
              'CREATE OR REPLACE TRIGGER on_row AFTER INSERT ON t_1 FOR EACH ROW EXECUTE FUNCTION on_row()');
SELECT follow($$CALL set_trigger('PERFORM FROM log FOR SHARE')$$,
              'CREATE OR REPLACE TRIGGER on_row AFTER INSERT ON t_1 FOR EACH ROW EXECUTE FUNCTION on_row()');
SELECT follow($$CALL set_trigger('PERFORM FROM t LIMIT 1')$$,
              'CREATE OR REPLACE TRIGGER on_row AFTER INSERT ON t_1 FOR EACH ROW EXECUTE FUNCTION on_row()');
SELECT follow($$CALL set_trigger('EXECUTE ''SELECT 1'' INTO n')$$, $$CALL set_trigger('SELECT 1 INTO n')$$);
SELECT follow($$CALL set_trigger('OPEN rows FOR SELECT 1; FETCH rows INTO n; CLOSE rows')$$,
              $$CALL set_trigger('FOR n IN SELECT 1 LOOP END LOOP')$$);
SELECT follow($$CALL set_trigger('IF false THEN PERFORM FROM missing; END IF')$$, $$CALL set_trigger('NULL')$$);
SELECT follow($$CALL set_trigger('DECLARE r record; BEGIN SELECT 1 a INTO r; SELECT 2 b INTO r; n := r.b; END')$$,
              $$CALL set_trigger('DECLARE r record; q record; BEGIN SELECT 1 a INTO r; SELECT 2 b INTO q; n := q.b; END')$$);
SELECT follow($$CREATE LANGUAGE regress_other HANDLER plpgsql_call_handler;
                CREATE OR REPLACE FUNCTION on_row() RETURNS trigger LANGUAGE regress_other AS 'BEGIN RETURN NEW; END'$$,
              $$CALL set_trigger('NULL')$$);
SELECT follow('', '', $$INSERT INTO t TABLE source RETURNING nextval('numbers')$$,
              $$INSERT INTO t SELECT sign(nextval('numbers')), kind FROM source RETURNING id$$);
SELECT follow('', $$SELECT setval('numbers', 1)$$, $$INSERT INTO t SELECT setval('numbers', 1), kind FROM source$$,
              'INSERT INTO t SELECT 1, kind FROM source');
SELECT follow('', 'SELECT FROM source FOR SHARE', 'INSERT INTO t SELECT * FROM source FOR SHARE',
              'INSERT INTO t TABLE source');
SELECT follow('ALTER TABLE t_2 SET (user_catalog_table)', 'ALTER TABLE t_2 RESET (user_catalog_table)');

-- These two are fine as they are, and a label would break them.
CREATE FUNCTION try_int(text) RETURNS int LANGUAGE plpgsql IMMUTABLE
AS $$BEGIN RETURN $1::int; EXCEPTION WHEN OTHERS THEN RETURN NULL; END$$;
CREATE FUNCTION new_key() RETURNS uuid LANGUAGE sql PARALLEL SAFE AS 'SELECT md5(gen_random_uuid()::text)::uuid';
CREATE TABLE keyed (id int CHECK (try_int(id::text) > 0), key uuid DEFAULT new_key());
SELECT * FROM braid.write_blockers('keyed');
SELECT compare($$INSERT INTO keyed SELECT try_int(id::text) FROM source$$, 'id, count(*) OVER (PARTITION BY key)');

DROP ACCESS METHOD regress_heap;
