-- Workers fill every index and check every constraint.
\getenv root PG_ABS_SRCDIR
\set ECHO none
\i :root/sql/setup.sql

CREATE TABLE indexed (id int, note text, span int4range, spot point, tags int[], more_tags int[], step int);
CREATE INDEX by_btree ON indexed (id);
CREATE INDEX by_expression ON indexed (upper(note)) WHERE id % 2 = 0;
CREATE INDEX by_hash ON indexed USING hash (note);
CREATE INDEX by_gist ON indexed USING gist (span);
CREATE INDEX by_spgist ON indexed USING spgist (spot);
CREATE INDEX by_gin ON indexed USING gin (tags) WITH (fastupdate = off);
CREATE INDEX by_brin ON indexed USING brin (step) WITH (pages_per_range = 1);
INSERT INTO indexed SELECT id, note, int4range(id, id + 1), point(id, kind), ARRAY[kind], ARRAY[kind], id FROM source;
TABLE written;

CREATE FUNCTION look_up(condition text, OUT index text, OUT rows bigint) LANGUAGE plpgsql SET enable_seqscan = off AS $$
BEGIN
    index := jsonb_path_query_first(plan_of('SELECT * FROM indexed WHERE ' || condition), '$.**."Index Name"') ->> 0;
    EXECUTE 'SELECT count(*) FROM indexed WHERE ' || condition INTO rows;
END $$;
SELECT found.* FROM unnest(ARRAY['id > 0', $$upper(note) > '' AND id % 2 = 0$$, 'note = ANY (ARRAY(SELECT note FROM source))',
                                 $$span && '(,)'$$, $$spot <@ box '0,0,3000,2'$$, $$tags && '{0,1,2}'$$, 'step > 0']) condition,
                    look_up(condition) found;

-- A GIN index with a pending list.
TRUNCATE indexed;
CREATE INDEX by_pending_gin ON indexed USING gin (more_tags) WITH (gin_pending_list_limit = 64);
INSERT INTO indexed (more_tags) SELECT ARRAY[kind, id, -id] FROM source;
TABLE written;
SELECT * FROM look_up($$more_tags && '{0,1,2}'$$);

-- One bad row among good ones.
CALL create_target('t', ', UNIQUE (id, kind), CHECK (id > 0)');
ALTER TABLE t_1 ALTER note SET NOT NULL;
ALTER TABLE t_2 ADD CONSTRAINT apart EXCLUDE USING hash (note WITH =);
SELECT compare($$INSERT INTO t SELECT * FROM source$$);
SELECT compare($$INSERT INTO t SELECT id % 3000, kind, note FROM source$$);
SELECT compare($$INSERT INTO t SELECT id, kind, nullif(note, 'note 1000') FROM source$$);
SELECT compare($$INSERT INTO t SELECT CASE id WHEN 3000 THEN 3 ELSE id END, kind, note FROM source$$);
SELECT compare($$INSERT INTO t SELECT id, kind, replace(note, 'note 2999', 'note 2') FROM source$$);
SELECT compare($$INSERT INTO t SELECT g % 3000 + 1, 0 FROM generate_series(1, 3001) g$$);
SELECT compare($$INSERT INTO t SELECT id + 0 / (id - 2000), kind, note FROM source$$);
INSERT INTO t VALUES (1500, 0, 'committed');
SELECT compare($$INSERT INTO t SELECT * FROM source$$);

-- The detail of an error is in the target's column order, not the leaf's.
CREATE TABLE t_3 (note text NOT NULL, kind int, id int, CONSTRAINT t_id_check CHECK (id > 0));
ALTER TABLE t ATTACH PARTITION t_3 FOR VALUES IN (3);
SELECT compare($$INSERT INTO t SELECT id - 1, 3, note FROM source$$);

-- An omitted column is still checked against its domain.
CREATE DOMAIN required AS int NOT NULL;
CREATE DOMAIN positive AS int DEFAULT 1 CHECK (VALUE > 0);
CREATE TABLE typed (id int, needed required, amount positive);
SELECT compare($$INSERT INTO typed (id) SELECT id FROM source$$);
SELECT compare($$INSERT INTO typed (id) SELECT generate_series(1, 3000)$$);
SELECT compare($$INSERT INTO typed SELECT id, id FROM source$$);
SELECT compare($$INSERT INTO typed SELECT id, id, id - 1 FROM source$$);
