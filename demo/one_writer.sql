-- Repeats the COPY with parallel query off. No worker starts, but the leader still writes in batches.
\set file `echo "$PWD/flights.csv"`
SELECT format('COPY flights FROM %L (FORMAT csv, HEADER)', :'file') AS statement \gset

SET max_parallel_workers_per_gather = 0;
SET braid.on_fallback = error;
TRUNCATE timings;
SELECT format('CALL timed(%L, %L)', :'statement', run % 2 = 0) FROM generate_series(1, 10) run \gexec
CALL require_stock_rows();

\echo
\echo 'SET max_parallel_workers_per_gather = 0;'
\echo
TABLE medians;
SELECT format('  Both wrote the same %s rows. With pg_braid, %s process wrote them in batches.',
              to_char(rows, 'FM999,999'), writers)
FROM braid.last_write();
