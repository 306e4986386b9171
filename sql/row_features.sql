-- Features that need each row in the leader.
\getenv root PG_ABS_SRCDIR
\set ECHO none
\i :root/sql/setup.sql

-- Sequences: values follow the order of the source.
CALL create_target('numbered', ', n serial');
SELECT compare($$INSERT INTO numbered TABLE source$$, 'id, n - min(n) OVER ()');
SELECT currval('numbered_n_seq');
SELECT compare($$INSERT INTO numbered SELECT *, id FROM source$$);
CREATE TABLE identified (id int, n int GENERATED ALWAYS AS IDENTITY);
SELECT compare($$INSERT INTO identified SELECT id FROM source$$, 'id, n - min(n) OVER ()');
SELECT compare($$INSERT INTO identified OVERRIDING SYSTEM VALUE SELECT id, id FROM source$$);
SELECT * FROM braid.write_blockers('identified');

-- Foreign keys.
CREATE TABLE kinds (kind int PRIMARY KEY);
INSERT INTO kinds VALUES (0), (1);
CALL create_target('referring', ', CONSTRAINT known FOREIGN KEY (kind) REFERENCES kinds');
SELECT compare($$INSERT INTO referring SELECT * FROM source WHERE kind < 2$$);
SELECT compare($$INSERT INTO referring TABLE source$$);
SELECT compare($$INSERT INTO kinds SELECT id + 1 FROM source$$);

-- A BEFORE trigger counts only while it would fire.
CALL create_target('t', ', PRIMARY KEY (id, kind)');
CREATE FUNCTION skip_odd() RETURNS trigger LANGUAGE plpgsql
AS $$BEGIN RETURN CASE WHEN NEW.id % 2 = 0 THEN NEW END; END$$;
CREATE TRIGGER "Skip Odd" BEFORE INSERT ON t_1 FOR EACH ROW EXECUTE FUNCTION skip_odd();
CREATE TRIGGER on_update BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION skip_odd();
SELECT compare($$INSERT INTO t TABLE source$$);
SET session_replication_role = replica;
SELECT compare($$INSERT INTO t TABLE source$$);
RESET session_replication_role;
CREATE TRIGGER "Skip Odd" BEFORE INSERT ON t_2 FOR EACH ROW EXECUTE FUNCTION skip_odd();
CREATE TRIGGER everywhere AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION skip_odd();
SELECT compare($$INSERT INTO t TABLE source$$);

-- Transition tables.
CREATE FUNCTION count_new() RETURNS trigger LANGUAGE plpgsql
AS $$BEGIN RAISE NOTICE '% new rows', (SELECT count(*) FROM new_rows); RETURN NULL; END$$;
CREATE TRIGGER count_new AFTER INSERT ON t REFERENCING NEW TABLE AS new_rows EXECUTE FUNCTION count_new();
SELECT compare($$INSERT INTO t TABLE source$$);
DROP TRIGGER count_new ON t;

-- ON CONFLICT and RETURNING.
SELECT compare($$INSERT INTO t SELECT id % 300, kind, note FROM source ON CONFLICT DO NOTHING$$);
SELECT compare($$INSERT INTO t TABLE source ON CONFLICT (id, kind) DO UPDATE SET note = 'again'$$);
INSERT INTO t SELECT * FROM source WHERE id % 1000 = 0 RETURNING tableoid::regclass, *;
TABLE written;
MERGE INTO t USING source ON t.id = source.id WHEN NOT MATCHED THEN INSERT VALUES (source.id, source.kind);
TABLE written;
TRUNCATE t;
SELECT compare($$INSERT INTO numbered TABLE source RETURNING currval('numbered_n_seq')$$, 'id');

-- Deferrable keys.
CREATE TABLE deferring (id int CONSTRAINT later UNIQUE DEFERRABLE INITIALLY DEFERRED);
BEGIN;
INSERT INTO deferring SELECT id % 2999 FROM source;
TABLE written;
COMMIT;
SELECT count(*) FROM deferring;

-- Check options and row-level security.
CREATE VIEW low AS SELECT * FROM t WHERE id < 3000 WITH CHECK OPTION;
SELECT compare($$INSERT INTO low SELECT * FROM source WHERE id < 3000$$, target => 't');
SELECT compare($$INSERT INTO low TABLE source$$, target => 't');
CREATE ROLE regress_braid_tenant;
GRANT INSERT ON t TO regress_braid_tenant;
ALTER TABLE t ADD CONSTRAINT accepted CHECK (note <> 'refused');
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CREATE POLICY low ON t WITH CHECK (id < 3000);
SELECT compare($$INSERT INTO t TABLE source$$);
SET ROLE regress_braid_tenant;
SELECT compare($$INSERT INTO t SELECT * FROM source WHERE id < 3000$$);
SELECT compare($$INSERT INTO t TABLE source$$);
-- A worker's error shows no more of the row than stock's.
SELECT compare($$INSERT INTO t SELECT least(id, 2998), least(id, 2998) % 3 FROM source$$);
SELECT compare($$INSERT INTO t SELECT * FROM source WHERE id < 3000 UNION ALL SELECT 2, 2, 'refused'$$);
SELECT * FROM braid.write_blockers('t');
RESET ROLE;
DROP OWNED BY regress_braid_tenant;
DROP ROLE regress_braid_tenant;
