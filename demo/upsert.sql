-- Upserts all the flights into a table that has half of them, with pg_braid off and on.
\set preparation 'TRUNCATE flights; INSERT INTO flights SELECT * FROM staging WHERE flight % 2 = 0; UPDATE flights SET arr_delay = NULL WHERE flight % 10 = 0'
\set statement 'INSERT INTO flights SELECT * FROM staging ON CONFLICT ON CONSTRAINT flights_pkey DO UPDATE SET arr_delay = excluded.arr_delay'

TRUNCATE timings;
SELECT format('CALL timed(%L, %L, %L)', :'statement', run % 2 = 0, :'preparation') FROM generate_series(1, 6) run \gexec
CALL require_stock_rows();

\echo
\echo 'INSERT INTO flights SELECT * FROM staging ON CONFLICT ... DO UPDATE;      (median of three runs each)'
\echo
TABLE medians;
SELECT format('  Both left the same %s rows. With pg_braid, %s processes shared them.', to_char(rows, 'FM999,999'), writers)
FROM braid.last_write();
