-- After a load the leader holds the locks that stock would.
\getenv root PG_ABS_SRCDIR
\set ECHO none
\i :root/sql/setup.sql

CALL create_target('t', ', PRIMARY KEY (id, kind)');
CREATE TABLE t_3 PARTITION OF t FOR VALUES IN (3) PARTITION BY RANGE (id);
CREATE TABLE t_3_low PARTITION OF t_3 FOR VALUES FROM (0) TO (5000);
CREATE TABLE t_3_high PARTITION OF t_3 DEFAULT;

CREATE VIEW held AS
SELECT coalesce('toast of ' || owner.relname, 'toast index of ' || index_owner.relname, c.relname) || ' ' || mode AS lock
FROM pg_locks JOIN pg_class c ON c.oid = relation
LEFT JOIN pg_class owner ON owner.reltoastrelid = c.oid
LEFT JOIN (pg_index JOIN pg_class index_owner ON index_owner.reltoastrelid = indrelid) ON indexrelid = c.oid
WHERE pid = pg_backend_pid() AND coalesce(owner.relname, index_owner.relname, c.relname) ~ '^(t|t_.*|source)$';

-- Lists the locks that either run holds, and marks those that only one does.
CREATE FUNCTION compare_locks(statement text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    enabled bool;
    stock text[];
    braid text[];
BEGIN
    -- The first run fills the session's caches, which takes further locks.
    FOREACH enabled IN ARRAY '{off, off, on}'::bool[] LOOP
        BEGIN
            PERFORM set_config('braid.enable_write', enabled::text, true);
            EXECUTE statement;
            stock := braid;
            braid := ARRAY(TABLE held);
            RAISE SQLSTATE 'UNDO0';
        EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
        END;
    END LOOP;
    RETURN QUERY TABLE written;
    RETURN QUERY SELECT coalesce(s, b) || CASE WHEN s IS NULL THEN ' EXTRA' WHEN b IS NULL THEN ' MISSING' ELSE '' END
                 FROM unnest(stock) s FULL JOIN unnest(braid) b ON s = b ORDER BY 1;
END $$;

SELECT compare_locks($$INSERT INTO t SELECT * FROM source WHERE kind < 2$$);
SELECT compare_locks($$INSERT INTO t SELECT g, 3 FROM generate_series(1, 3000) g$$);
SELECT compare_locks($$INSERT INTO t SELECT id, kind, noise(id, 1 + kind / 2 * 400) FROM source WHERE id <= 30$$);
SELECT compare_locks($$INSERT INTO t_3 SELECT id + 5000, 3 FROM source$$);
SELECT compare_locks($$INSERT INTO t_3_low SELECT id, 3 FROM source$$);
SELECT compare_locks($$INSERT INTO t SELECT * FROM source WHERE id < 0$$);
SELECT count(*) FROM held;
