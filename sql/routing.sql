-- Rows reach the partitions that stock picks.
\getenv root PG_ABS_SRCDIR
\set ECHO none
\i :root/sql/setup.sql

-- List, with NULL keys and a default partition.
CREATE TABLE list (k int) PARTITION BY LIST (k);
CREATE TABLE list_some PARTITION OF list FOR VALUES IN (-7, 0, 7);
SELECT compare($$INSERT INTO list SELECT nullif(id, 3000) * 0 FROM source$$);
SELECT compare($$INSERT INTO list SELECT id / 3000 FROM source$$);
CREATE TABLE list_rest PARTITION OF list DEFAULT;
SELECT compare($$INSERT INTO list SELECT nullif(id % 20 - 10, 1) FROM source$$);
CREATE TABLE list_null PARTITION OF list FOR VALUES IN (NULL, -1);
SELECT compare($$INSERT INTO list SELECT nullif(id % 20 - 10, 1) FROM source$$);

-- Range, with a gap and negative keys.
CREATE TABLE range (k int) PARTITION BY RANGE (k);
CREATE TABLE range_low PARTITION OF range FOR VALUES FROM (-1500) TO (-1);
CREATE TABLE range_high PARTITION OF range FOR VALUES FROM (0) TO (1501);
SELECT compare($$INSERT INTO range SELECT id - 1500 FROM source$$);
SELECT compare($$INSERT INTO range SELECT id / 2 + id / 3000 FROM source$$);
SELECT compare($$INSERT INTO range SELECT nullif(id, 9) / 2 FROM source$$);
CREATE TABLE range_rest PARTITION OF range DEFAULT;
SELECT compare($$INSERT INTO range SELECT nullif(id * 2 - 3001, 9) FROM source$$);

-- Range on two columns.
CREATE TABLE pair (a int, b text) PARTITION BY RANGE (a, b);
CREATE TABLE pair_1 PARTITION OF pair FOR VALUES FROM (MINVALUE, MINVALUE) TO (0, MAXVALUE);
CREATE TABLE pair_2 PARTITION OF pair FOR VALUES FROM (1, MINVALUE) TO (1, 'note 2');
CREATE TABLE pair_3 PARTITION OF pair FOR VALUES FROM (1, 'note 2') TO (2, 'note 5');
CREATE TABLE pair_rest PARTITION OF pair DEFAULT;
SELECT compare($$INSERT INTO pair SELECT kind, nullif(note, 'note 3') FROM source$$);

-- Hash on two columns, with mixed moduli and a missing remainder.
CREATE TABLE hash (a int, b text) PARTITION BY HASH (a, b);
CREATE TABLE hash_0 PARTITION OF hash FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE hash_1 PARTITION OF hash FOR VALUES WITH (MODULUS 4, REMAINDER 1);
SELECT compare($$INSERT INTO hash SELECT 1, 'c' FROM source$$);
CREATE TABLE hash_3 PARTITION OF hash FOR VALUES WITH (MODULUS 4, REMAINDER 3);
SELECT compare($$INSERT INTO hash SELECT nullif(kind, 0), nullif(note, 'note 3') FROM source$$);

-- Expression keys.
CREATE TABLE computed (id int, note text) PARTITION BY RANGE ((id % 5), upper(note));
CREATE TABLE computed_1 PARTITION OF computed FOR VALUES FROM (0, MINVALUE) TO (2, 'NOTE 2');
CREATE TABLE computed_2 PARTITION OF computed DEFAULT;
SELECT compare($$INSERT INTO computed SELECT id, note FROM source$$);

-- Three levels, each with its own column order and dropped columns.
CREATE TABLE top (gone int, id int, kind int, note text) PARTITION BY LIST (kind);
ALTER TABLE top DROP gone;
CREATE TABLE middle (note text, gone text, kind int, id int) PARTITION BY RANGE ((id + 1));
ALTER TABLE middle DROP gone;
CREATE TABLE bottom (kind int, id int, note text) PARTITION BY HASH (note);
CREATE TABLE leaf (note text, id int, kind int, gone bigint);
ALTER TABLE leaf DROP gone;
CREATE TABLE top_rest PARTITION OF top DEFAULT;
CREATE TABLE bottom_0 PARTITION OF bottom FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE bottom_1 PARTITION OF bottom FOR VALUES WITH (MODULUS 2, REMAINDER 1);
ALTER TABLE top ATTACH PARTITION middle FOR VALUES IN (1, 2);
ALTER TABLE middle ATTACH PARTITION leaf FOR VALUES FROM (0) TO (1000);
ALTER TABLE middle ATTACH PARTITION bottom FOR VALUES FROM (1000) TO (4000);
SELECT compare($$INSERT INTO top SELECT * FROM source$$);
SELECT compare($$INSERT INTO top SELECT g, g % 3, 'note ' || g FROM generate_series(1, 3000) g$$);
SELECT compare($$INSERT INTO top SELECT g, 1 FROM generate_series(1, 3999) g$$);

-- A mid-level parent, a leaf and a default partition check their own bounds.
SELECT compare($$INSERT INTO middle (id, kind, note) SELECT * FROM source WHERE kind > 0$$);
SELECT compare($$INSERT INTO middle (id, kind, note) SELECT * FROM source WHERE kind > 0 OR id = 300$$);
SELECT compare($$INSERT INTO leaf (id, kind, note) SELECT * FROM source WHERE kind > 0 AND id < 998$$);
SELECT compare($$INSERT INTO leaf (id, kind, note) SELECT * FROM source WHERE kind > 0 AND id <= 1000$$);
SELECT compare($$INSERT INTO top_rest SELECT * FROM source WHERE kind = 0$$);
SELECT compare($$INSERT INTO top_rest SELECT * FROM source WHERE kind = 0 OR id = 1$$);

-- No partitions at all.
CREATE TABLE bare (id int) PARTITION BY RANGE (id);
SELECT compare($$INSERT INTO bare SELECT 1 FROM source$$);
SELECT compare($$INSERT INTO bare SELECT id FROM source WHERE id < 0$$);

-- Every routing mode, and a single worker.
SET braid.write_routing = pinned;
SELECT compare($$INSERT INTO top SELECT * FROM source$$);
SELECT count(*), max(writers) FROM braid.last_write_partitions();
SET braid.write_routing = round_robin;
SELECT compare($$INSERT INTO top SELECT * FROM source$$);
RESET braid.write_routing;
SET braid.max_writers = 2;
SELECT compare($$INSERT INTO top SELECT * FROM source$$);
SELECT writers FROM braid.last_write();
