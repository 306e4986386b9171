-- What the backfill functions refuse, and who may do what.
\getenv root PG_ABS_SRCDIR
\set ECHO none
\i :root/sql/setup.sql
\set VERBOSITY terse
SET client_min_messages = warning;
CREATE TABLE old (id int PRIMARY KEY, note text UNIQUE, n int NOT NULL);
CREATE UNIQUE INDEX partial ON old (n) WHERE n > 0;
CREATE INDEX hashed ON old USING hash (n);
CREATE INDEX computed ON old (abs(n));
INSERT INTO old SELECT g, g, g FROM generate_series(1, 10) g;
CREATE TABLE new (LIKE old);
CREATE TABLE narrow (id int);
CREATE TEMP TABLE fleeting (LIKE old INCLUDING ALL);
CREATE FUNCTION attempt(call text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    detail text;
BEGIN
    EXECUTE 'SELECT braid.backfill_' || call;
    RETURN 'ok';
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
    RETURN concat_ws(' ', SQLSTATE, SQLERRM, nullif(detail, ''));
END $$;

SELECT attempt(unnest) FROM unnest(ARRAY[
    $$create(NULL)$$, $$create('')$$, $$create('j')$$, $$create('j')$$, $$start('j')$$, $$pause('other')$$]);

-- Keys.
SELECT attempt($$add('j', 'new', 'old')$$);
SELECT attempt(format($$add('j', 'old', 'new', key => %L)$$, unnest))
FROM unnest('{old_note_key, note, partial, hashed, computed, absent, "id, n"}'::text[]);

-- Streams.
SELECT attempt(format($$add('j', %s)$$, unnest)) FROM unnest(ARRAY[
    $$'old'$$, $$'old', 'new', 'TABLE batch'$$, $$'old', 'narrow'$$, $$'fleeting', 'new'$$, $$'old', 'fleeting'$$,
    $$'old', 'new', batch_rows => 0$$, $$'old', 'new', rows_per_second => -2$$,
    $$'old', statement => 'DELETE FROM new'$$, $$'old', statement => 'TABLE batch; TABLE batch'$$,
    $$'old', statement => 'COMMIT'$$, $$'old', statement => 'SELECT absent FROM batch'$$,
    $$'old', 'new', batch_bytes => '0'$$, $$'old', 'new', filter => 'true) OR (true'$$, $$'old', 'new', filter => 'n'$$,
    $$'old', 'new', filter => 'count(*) > 1'$$, $$'old', 'new', filter => 'id IN (SELECT id FROM fleeting)'$$,
    $$'old', 'new'$$, $$'old', 'new'$$]);

-- Orders and settings.
SELECT attempt(unnest) FROM unnest(ARRAY[
    $$start('j', 'old;new')$$, $$start('j', 'old:5; old; OLD')$$, $$start('j', 'old:')$$, $$start('j', workers => 65)$$,
    $$set('j', 'new', 5)$$, $$set('j', 'old', workers => 2)$$, $$set('j', max_slot_wal => 'much')$$,
    $$set('j', max_wal_rate => '0')$$, $$mirror('j', 'new', 'old_pkey')$$]);
CALL braid.backfill_swap('j', lock_timeout => '0');
CALL braid.backfill_swap('j', dry_run => true);
CALL braid.backfill_wait('j');
CREATE TABLE hen (id int PRIMARY KEY);
CREATE TABLE egg (id int PRIMARY KEY REFERENCES hen);
ALTER TABLE hen ADD FOREIGN KEY (id) REFERENCES egg;
SELECT attempt(unnest) FROM unnest(ARRAY[
    $$add('j', 'hen', 'narrow')$$, $$add('j', 'egg', 'narrow')$$, $$start('j', 'auto')$$, $$drop('j')$$]);

-- A job runs as its owner, with that role's row security and saved search path, whoever starts it.
CREATE ROLE regress_braid_owner LOGIN;
CREATE ROLE regress_braid_other BYPASSRLS IN ROLE regress_braid_owner;
SELECT current_schema() AS schema \gset
GRANT ALL ON SCHEMA :schema TO regress_braid_owner;
GRANT SELECT ON old TO regress_braid_owner;
ALTER TABLE old ENABLE ROW LEVEL SECURITY;
CREATE POLICY even ON old USING (id % 2 = 0);
SET ROLE regress_braid_owner;
CREATE TABLE seen (id int, who text, path text);
SET search_path = pg_temp, :schema;
SELECT braid.backfill_create('it''s mine'), braid.backfill_add('it''s mine', 'old', statement => $$
    INSERT INTO seen SELECT id, set_config('role', 'none', false) || current_user || session_user,
                            current_setting('search_path') FROM batch$$);
SELECT braid.backfill_create('denied'), braid.backfill_add('denied', 'old', 'new');
SET search_path = :schema;
RESET ROLE;
SELECT braid.backfill_start('it''s mine'), braid.backfill_start('denied');
CALL braid.backfill_wait('it''s mine');
SELECT count(*), who, path = :'schema' || ', pg_temp' FROM seen GROUP BY who, path;
CALL braid.backfill_wait('denied');
SELECT attempt($$start('denied')$$);

-- Nobody else sees it, changes it or forges one, not even a member of its owner.
SELECT job AS dumped FROM braid.backfill_export() WHERE name = 'denied' \gset
SET ROLE regress_braid_other;
SELECT count(*) FROM braid.backfill_progress;
SELECT count(*) FROM braid.backfill_export();
SELECT statement FROM braid.backfill_streams;
SELECT attempt(unnest) FROM unnest(ARRAY[
    $$add('denied', 'hen', 'narrow')$$, $$start('denied')$$, $$set('denied', workers => 2)$$, $$pause('denied')$$,
    $$resume('denied')$$, $$skip('denied')$$, $$verify('denied')$$, $$drop('denied')$$, $$create('no login')$$, $$start('no login')$$, $$drop('no login')$$]);
CALL braid.backfill_wait('denied');
INSERT INTO braid.backfill_dump VALUES (:'dumped'::jsonb || '{"name": "forged"}');
SELECT braid.backfill_from_json(:'dumped'::jsonb || '{"name": "forged"}', 10);
RESET ROLE;
GRANT pg_write_all_data TO regress_braid_other;
SET ROLE regress_braid_other;
UPDATE braid.backfill_jobs SET owner = 10;
RESET ROLE;

-- Format 1 of a dumped job, as every later release must read it. Rows 1 to 2 and 5 to 6 have been copied.
CREATE TABLE public.regress_braid_old (id int PRIMARY KEY);
CREATE TABLE public.regress_braid_new (id int);
INSERT INTO public.regress_braid_old SELECT generate_series(1, 10);
INSERT INTO braid.backfill_dump VALUES (jsonb_build_object('owner', current_user) || '{
    "format": 1, "name": "stored", "started": true, "paused": false, "workers": 2, "rows_per_second": -1,
    "max_replica_lag": "00:10:00", "max_slot_wal": null, "max_archive_backlog": null,
    "step_streams": [0], "step_rows": [7], "turn": 0,
    "streams": [{
        "number": 0, "source": "public.regress_braid_old", "source_name": "public.regress_braid_old",
        "target": "public.regress_braid_new", "statement": null, "search_path": "pg_temp", "key_columns": ["id"],
        "key_order": "integer", "batch_rows": 2, "rows_per_second": -1, "paused": false, "rows_estimated": 9,
        "last_key": ["9"], "claimed_key": ["6"], "rows_claimed": 6, "exhausted": false, "error_code": null, "error": null,
        "batches": [
            {"slot": 0, "pending": false, "after_key": ["4"], "up_to_key": ["6"], "first_row": 4, "rows_claimed": 2, "rows_done": 4},
            {"slot": 1, "pending": true, "after_key": ["2"], "up_to_key": ["4"], "first_row": 2, "rows_claimed": 2, "rows_done": 0}]}]}');
SELECT job, state, rows_done, position, waiting_on FROM braid.backfill_progress ORDER BY job;
SELECT braid.backfill_resume('stored');
CALL braid.backfill_wait('stored');
SELECT array_agg(id ORDER BY id) FROM public.regress_braid_new;
INSERT INTO braid.backfill_dump VALUES ('{"format": 3, "name": "future"}');

INSERT INTO braid.backfill_dump
SELECT job || '{"name": "damaged", "step_streams": [1]}' FROM braid.backfill_export() WHERE name = 'stored';
SELECT count(braid.backfill_drop(job)) FROM braid.backfill_progress;
DROP TABLE public.regress_braid_old, public.regress_braid_new;
DROP OWNED BY regress_braid_owner;
DROP ROLE regress_braid_owner, regress_braid_other;
