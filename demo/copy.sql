-- Loads the flights file with one COPY, with pg_braid off and on, and checks that the rows are the same.
\set file `echo "$PWD/flights.csv"`
\! xz -dc "$BRAID_DATA/flights.csv.xz" >flights.csv
SELECT format('COPY flights FROM %L (FORMAT csv, HEADER)', :'file') AS statement \gset

TRUNCATE timings;
SELECT format('CALL timed(%L, %L)', :'statement', run % 2 = 0) FROM generate_series(1, 10) run \gexec
CALL require_stock_rows();

\echo
\echo 'COPY flights FROM ''flights.csv'' (FORMAT csv, HEADER);      (median of five runs each)'
\echo
TABLE medians;
SELECT format('  Both wrote the same %s rows. With pg_braid, %s processes shared them in one transaction.',
              to_char(rows, 'FM999,999'), writers)
FROM braid.last_write();
