-- Workers have the rights of the caller, and no more.
\getenv root PG_ABS_SRCDIR
\set ECHO none
\i :root/sql/setup.sql

CALL create_target('t', ', secret text DEFAULT ''hidden'', PRIMARY KEY (id, kind), CHECK (id > 0)');
CREATE TABLE private AS TABLE source;
CREATE ROLE regress_braid_loader;

SET ROLE regress_braid_loader;
SELECT compare($$INSERT INTO t TABLE source$$);
SELECT compare($$INSERT INTO t SELECT g, 0 FROM generate_series(1, 3000) g$$);

-- Column privileges on the parent are enough, and give no right to a leaf or to the source.
RESET ROLE;
GRANT INSERT (id, kind) ON t TO regress_braid_loader;
SET ROLE regress_braid_loader;
SELECT compare($$INSERT INTO t SELECT id, kind FROM source$$);
SELECT compare($$INSERT INTO t TABLE source$$);
SELECT compare($$INSERT INTO t_1 SELECT id, 1 FROM source$$);
SELECT compare($$INSERT INTO t SELECT id, kind FROM private$$);

-- An error shows only the values that the role supplied, even if it may read the leaf.
RESET ROLE;
GRANT SELECT ON t_1 TO regress_braid_loader;
SET ROLE regress_braid_loader;
SELECT compare($$INSERT INTO t SELECT id - 1, kind FROM source$$);
SELECT compare($$INSERT INTO t SELECT g, 1 FROM generate_series(0, 3000) g$$);
SELECT compare($$INSERT INTO t SELECT id % 2999 + 1, 0 FROM source$$);
SELECT compare($$INSERT INTO t SELECT id, 3 FROM source$$);

-- The same for a function that the role may not call.
RESET ROLE;
CREATE FUNCTION reserved(int) RETURNS bool LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE AS $$BEGIN RETURN true; END$$;
REVOKE EXECUTE ON FUNCTION reserved FROM PUBLIC;
ALTER TABLE t_2 ADD CONSTRAINT reserved CHECK (reserved(id));
SET ROLE regress_braid_loader;
SELECT compare($$INSERT INTO t SELECT id, kind FROM source$$);
RESET ROLE;
ALTER TABLE t_2 DROP CONSTRAINT reserved;

-- A view lends its owner's rights, and row-level security filters a source.
CREATE VIEW door AS SELECT id, kind, note FROM t;
GRANT INSERT ON door TO regress_braid_loader;
GRANT SELECT ON private TO regress_braid_loader;
ALTER TABLE private ENABLE ROW LEVEL SECURITY;
CREATE POLICY ones ON private USING (kind = 1);
SET ROLE regress_braid_loader;
SELECT compare($$INSERT INTO door TABLE private$$, target => 't');

-- A cached plan is checked again.
PREPARE load AS INSERT INTO t SELECT id, kind FROM source;
EXECUTE load;
TABLE written;
RESET ROLE;
TRUNCATE t;
REVOKE ALL ON t FROM regress_braid_loader;
SET ROLE regress_braid_loader;
EXECUTE load;
RESET ROLE;

-- SECURITY DEFINER, in both directions.
CREATE FUNCTION load() RETURNS void LANGUAGE plpgsql SECURITY DEFINER
AS $$BEGIN INSERT INTO t SELECT id, kind, current_user FROM source; END$$;
SET ROLE regress_braid_loader;
SELECT load();
TABLE written;
RESET ROLE;
SELECT count(*) FROM t WHERE note = current_user;
TRUNCATE t;
GRANT INSERT ON t TO regress_braid_loader;
ALTER FUNCTION load OWNER TO regress_braid_loader;
SELECT load();
TABLE written;
SELECT note, count(*) FROM t GROUP BY note;

BEGIN READ ONLY;
SELECT compare($$INSERT INTO t TABLE source$$);
SELECT compare($$INSERT INTO t SELECT g, 0 FROM generate_series(1, 3000) g$$);
COMMIT;

DROP OWNED BY regress_braid_loader;
DROP ROLE regress_braid_loader;
