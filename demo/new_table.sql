-- Copies the flights into a new table, with pg_braid off and on.
TRUNCATE timings;
SET client_min_messages = warning;
SELECT format('CALL timed(%L, %L, %L)', 'CREATE TABLE copied AS TABLE staging', run % 2 = 0, 'DROP TABLE IF EXISTS copied')
FROM generate_series(1, 10) run \gexec
DO $$ BEGIN
    ASSERT NOT EXISTS ((TABLE copied EXCEPT ALL TABLE staging) UNION ALL (TABLE staging EXCEPT ALL TABLE copied));
END $$;

\echo
\echo 'CREATE TABLE copied AS TABLE staging;      (median of five runs each)'
\echo
TABLE medians;
SELECT format('  The table has the same %s rows. With pg_braid, %s processes shared them.', to_char(rows, 'FM999,999'), writers)
FROM braid.recent_writes ORDER BY id DESC LIMIT 1;
