-- EXPLAIN in every format.
\getenv root PG_ABS_SRCDIR
\set ECHO none
\i :root/sql/setup.sql

CALL create_target('t');
SET braid.max_writers = 2;
\set load 'INSERT INTO t TABLE source'
\set blocked 'INSERT INTO t SELECT * FROM source FOR SHARE'

EXPLAIN (COSTS OFF) :load;
EXPLAIN (COSTS OFF, VERBOSE) :load;
EXPLAIN (COSTS OFF, VERBOSE) INSERT INTO t (kind) SELECT g % 3 FROM generate_series(1, 10) g;
EXPLAIN (COSTS OFF) :blocked;

-- Without ANALYZE nothing is written, and no transaction id is used.
BEGIN;
SELECT spine(plan_of(:'load'));
SELECT count(*), pg_current_xact_id_if_assigned() FROM t;
COMMIT;

-- The lines that pg_braid adds, with measured figures masked.
CREATE FUNCTION braid_lines(options text, statement text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    output text;
BEGIN
    FOR output IN EXECUTE format('EXPLAIN (COSTS OFF, %s) %s', options, statement) LOOP
        RETURN QUERY
        SELECT CASE WHEN line ~ 'Rebal|Waits|Peak|Worker' THEN regexp_replace(trim(line), '\d+', 'N', 'g')
                    ELSE regexp_replace(trim(line), ' \(actual.*', '') END
        FROM string_to_table(output, E'\n') line
        WHERE line ~ 'Braid|Source|Routing|Writer|Fallback|SHARE|Hot.Part|Rebal|Waits|Peak.Buf|Worker.(Buffers|Shared|WAL)';
    END LOOP;
END $$;
SELECT braid_lines('ANALYZE', :'load');
SELECT braid_lines('ANALYZE, FORMAT JSON', :'load');
SELECT braid_lines('ANALYZE, FORMAT YAML', :'load');
SELECT braid_lines('ANALYZE, FORMAT XML', :'load');
SELECT braid_lines('ANALYZE', :'blocked');
SELECT braid_lines('FORMAT JSON', :'blocked');
SELECT braid_lines('FORMAT YAML', :'blocked');
SELECT braid_lines('FORMAT XML', :'blocked');
SELECT count(*) FROM t;

-- VERBOSE, BUFFERS and WAL change none of them, for any kind of source.
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SELECT format, "analyze", count(*) FILTER (WHERE plain = detailed), min(cardinality(plain))
FROM unnest('{TEXT, JSON, YAML, XML}'::text[]) format, unnest('{f, t}'::bool[]) "analyze",
     unnest(ARRAY[:'load', 'INSERT INTO t SELECT generate_series(1, 100), 0', :'load' || ' ORDER BY note']) statement,
     format('FORMAT %s, ANALYZE %s', format, "analyze"::text) options,
     LATERAL (SELECT ARRAY(SELECT braid_lines(options, statement)) AS plain,
                     ARRAY(SELECT braid_lines(options || format(', VERBOSE, BUFFERS %1$s, WAL %1$s', "analyze"::text),
                                              statement)) AS detailed OFFSET 0) lines
GROUP BY 1, 2 ORDER BY 1, 2;

-- The figures add up, and the statement's totals include the workers'.
SELECT node -> 'Rows per Writer', (node -> 'Worker WAL Bytes')::int > 3000 * 10,
       plan -> 'WAL Bytes' >= node -> 'Worker WAL Bytes', plan -> 'Shared Hit Blocks' >= node -> 'Worker Shared Hit Blocks',
       (node -> 'Plans' -> 0 -> 'Actual Rows')::numeric * (node -> 'Plans' -> 0 -> 'Actual Loops')::int = 3000
FROM plan_of(:'load', 'ANALYZE, BUFFERS, WAL') plan, braid_node(plan) node;
