-- Kinds of target table, column and value.
\getenv root PG_ABS_SRCDIR
\set ECHO none
\i :root/sql/setup.sql

CREATE TABLE plain (LIKE source);
SELECT compare($$INSERT INTO plain SELECT * FROM source$$);
CREATE UNLOGGED TABLE unlogged (LIKE source);
SELECT compare($$INSERT INTO unlogged SELECT * FROM source$$);
CREATE TABLE no_columns ();
SELECT compare($$INSERT INTO no_columns SELECT FROM source$$);
SELECT compare($$INSERT INTO no_columns SELECT FROM generate_series(1, 3000)$$);

-- An inheritance parent keeps its rows, whatever its children's constraints and triggers.
CREATE TABLE child (CHECK (id < 0)) INHERITS (plain);
CREATE TRIGGER unused BEFORE INSERT ON child FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
SELECT compare($$INSERT INTO plain SELECT * FROM source$$);
DROP TABLE child;

-- Defaults come from the target, and generated columns from the leaf.
CALL create_target('t', ', day date DEFAULT current_date, doubled int GENERATED ALWAYS AS (id * 2) STORED,
                           home oid GENERATED ALWAYS AS (tableoid) STORED');
ALTER TABLE t_1 ALTER note SET DEFAULT 'of the leaf';
SELECT compare($$INSERT INTO t (kind, id) SELECT kind, id FROM source$$);
SELECT compare($$INSERT INTO t_1 (kind, id) SELECT 1, id FROM source$$);

-- Values out of line: fresh, copied from another table, and compressed.
CREATE TABLE wide AS SELECT id, kind, noise(id, CASE WHEN id % 10 = 0 THEN 400 ELSE 1 END) FROM source WHERE id <= 200;
SELECT compare($$INSERT INTO t SELECT id, kind, noise || 'x' FROM wide$$);
SELECT compare($$INSERT INTO t SELECT id, kind, repeat(note, 5000) FROM source WHERE id <= 30$$);
INSERT INTO t SELECT * FROM wide;
TABLE written;
DROP TABLE wide;
SELECT count(*) FROM t WHERE note = noise(id, 400);

-- Every alignment, NULLs past the first byte of the bitmap, and a row too large for a page.
CREATE TABLE mixed (a bool, b bigint, c "char", d name, e smallint, f uuid, g int[], h point, i source, j jsonb);
SELECT compare($$INSERT INTO mixed SELECT kind = 1, nullif(kind, 1), 'x', note, nullif(kind, 2), md5(note)::uuid,
                 array_append(ARRAY[id], NULL), point(id, kind), s, to_jsonb(nullif(kind, 0)) FROM source s$$);
CREATE TABLE inline (note text);
ALTER TABLE inline ALTER note SET STORAGE PLAIN;
SELECT compare($$INSERT INTO inline SELECT repeat('x', 9000) FROM source WHERE id = 1$$);

-- Source rows stored before a column was added, or after one was dropped.
CREATE TABLE old AS SELECT id FROM source;
ALTER TABLE old ADD kind int DEFAULT 2, ADD note text DEFAULT 'added';
INSERT INTO old VALUES (0, 1, NULL);
SELECT compare($$INSERT INTO plain SELECT * FROM old$$);
SELECT compare($$INSERT INTO plain SELECT * FROM old OFFSET 0$$);
CREATE TABLE twin (LIKE source);
ALTER TABLE twin DROP kind;
ALTER TABLE old DROP kind;
SELECT compare($$INSERT INTO twin SELECT * FROM old$$);

-- Created or truncated in this transaction.
BEGIN;
CALL create_target('fresh', ', PRIMARY KEY (id, kind)');
INSERT INTO fresh SELECT * FROM source;
TABLE written;
TRUNCATE fresh;
INSERT INTO fresh SELECT * FROM source WHERE id <= 2000;
TABLE written;
COMMIT;
SELECT count(*), sum(id) FROM fresh;

-- An updatable view, with a default of its own.
CREATE VIEW reversed AS SELECT note, kind, id FROM plain WHERE id < 0;
ALTER VIEW reversed ALTER note SET DEFAULT 'of the view';
SELECT compare($$INSERT INTO reversed (id, kind) SELECT id, kind FROM source$$, target => 'plain');

-- Rules.
CREATE RULE divert AS ON INSERT TO twin DO INSTEAD INSERT INTO plain VALUES (NEW.id, 0, NEW.note);
SELECT compare($$INSERT INTO twin SELECT id, note FROM source$$, target => 'plain');
CREATE RULE copy AS ON INSERT TO unlogged DO ALSO INSERT INTO plain SELECT NEW.* WHERE NEW.kind = 1;
SELECT compare($$INSERT INTO unlogged SELECT * FROM source$$);
SELECT compare($$INSERT INTO unlogged SELECT * FROM source$$, target => 'plain');
DROP RULE copy ON unlogged;
CREATE RULE split AS ON INSERT TO unlogged WHERE NEW.kind = 1 DO INSTEAD INSERT INTO plain VALUES (NEW.*);
SELECT compare($$INSERT INTO unlogged SELECT * FROM source$$);
SELECT compare($$INSERT INTO unlogged SELECT * FROM source$$, target => 'plain');

-- A temporary table gets its rows in batches, from the leader alone.
CREATE TEMP TABLE scratch (LIKE source, PRIMARY KEY (id));
SELECT compare($$INSERT INTO scratch SELECT id, kind, noise(id, id % 100) FROM source$$);
SELECT braid_node(plan_of($$INSERT INTO scratch TABLE source$$, 'ANALYZE')) -> 'Rounds';
SELECT compare($$INSERT INTO scratch SELECT id + 2999 FROM source WHERE id <= 10$$);
