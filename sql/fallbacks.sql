-- Tables, statements and sessions that stay on the stock path, and how the user learns why.
\getenv root PG_ABS_SRCDIR
\set ECHO none
\i :root/sql/setup.sql

CALL create_target('t');
SELECT count(*) FROM braid.write_blockers('t');

SELECT compare($$INSERT INTO t SELECT * FROM source FOR SHARE$$);
SELECT compare($$WITH gone AS (DELETE FROM source RETURNING *) INSERT INTO source TABLE gone$$);

CREATE TABLE catalog (LIKE source) WITH (user_catalog_table);
SELECT compare($$INSERT INTO catalog TABLE source$$);
CREATE FOREIGN DATA WRAPPER regress_no_handler;
CREATE SERVER regress_nowhere FOREIGN DATA WRAPPER regress_no_handler;
CREATE FOREIGN TABLE t_3 PARTITION OF t FOR VALUES IN (3) SERVER regress_nowhere;
SELECT compare($$INSERT INTO t TABLE source$$);
DROP FOREIGN DATA WRAPPER regress_no_handler CASCADE;

-- All reasons come at once, with names quoted so that the hints can be run.
CREATE SCHEMA "Odd Schema";
CREATE ACCESS METHOD regress_heap TYPE TABLE HANDLER heap_tableam_handler;
CREATE ACCESS METHOD regress_gist TYPE INDEX HANDLER gisthandler;
CREATE OPERATOR CLASS box_ops DEFAULT FOR TYPE box USING regress_gist AS OPERATOR 3 &&,
    FUNCTION 1 gist_box_consistent(internal, box, smallint, oid, internal), FUNCTION 2 gist_box_union(internal, internal),
    FUNCTION 5 gist_box_penalty(internal, internal, internal), FUNCTION 6 gist_box_picksplit(internal, internal),
    FUNCTION 7 gist_box_same(box, box, internal);
CREATE FUNCTION "Odd Schema"."is ""fine"""(int) RETURNS bool LANGUAGE internal STRICT AS 'int4_bool';
CREATE TABLE "Odd Schema"."Leaf 3" PARTITION OF t FOR VALUES IN (3) USING regress_heap;
CREATE TABLE "Odd Schema"."select" PARTITION OF t FOR VALUES IN (4);
ALTER TABLE t_0 ADD CONSTRAINT "Is Fine" CHECK ("Odd Schema"."is ""fine"""(id));
CREATE INDEX boxes ON t_1 USING regress_gist (box(point(id, id)));
SELECT * FROM braid.write_blockers('t');
SELECT object FROM braid.write_blockers('t_1');
SELECT count(*) FROM braid.write_blockers('t_2');
SELECT compare($$INSERT INTO t TABLE source$$);

SET braid.on_fallback = notice;
INSERT INTO t TABLE source;
SET braid.on_fallback = error;
INSERT INTO t TABLE source;
\echo :SQLSTATE
SELECT count(*) FROM t;

-- A small statement is no bulk write, so it has nothing to report.
RESET braid.force;
INSERT INTO t SELECT * FROM source WHERE id <= 10;
SELECT count(*) FROM t;
SET braid.force = on;

SELECT substring(hint FROM '[Rr]un: (.*)') FROM braid.write_blockers('t') \gexec
DROP INDEX boxes;
SELECT count(*) FROM braid.write_blockers('t');
INSERT INTO t TABLE source;
TABLE written;

-- A blocker that only narrows is no fallback: the load still runs.
CREATE INDEX ON "Odd Schema"."select" USING regress_gist (box(point(id, id)));
INSERT INTO t SELECT id, 4 FROM source;
TABLE written;
SELECT partition, rows FROM braid.last_write_partitions();

-- Things that are no table.
SELECT * FROM braid.write_blockers('written');
SELECT count(*) FROM braid.write_blockers(NULL);
SELECT * FROM braid.write_blockers(0);

SET client_min_messages = warning;
DROP SCHEMA "Odd Schema" CASCADE;
DROP ACCESS METHOD regress_heap, regress_gist CASCADE;
