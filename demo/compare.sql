-- Runs one INSERT with pg_braid off and on, checks that the rows are the same, and shows how they were written.
CREATE TABLE timings (braid boolean, ms numeric);
CREATE VIEW medians AS
SELECT format(E'  stock    %5s ms\n  pg_braid %5s ms   %sx', round(stock), round(braid), round(stock / braid, 1))
FROM (SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY ms) FILTER (WHERE NOT braid) AS stock,
             percentile_disc(0.5) WITHIN GROUP (ORDER BY ms) FILTER (WHERE braid) AS braid
      FROM timings) ms;

CREATE PROCEDURE timed(statement text, braid boolean, preparation text DEFAULT 'TRUNCATE flights') LANGUAGE plpgsql AS $$
DECLARE
    started timestamptz;
BEGIN
    PERFORM set_config('braid.enable_write', braid::text, false);
    EXECUTE preparation;
    COMMIT;
    started := clock_timestamp();
    EXECUTE statement;
    COMMIT;
    INSERT INTO timings VALUES (braid, 1000 * extract(epoch FROM clock_timestamp() - started));
END $$;

CREATE VIEW placed AS SELECT tableoid AS leaf, * FROM flights;
\set statement 'INSERT INTO flights SELECT * FROM staging'
CALL timed(:'statement', false);
CREATE TABLE stock_rows AS TABLE placed;
CALL timed(:'statement', true);
CREATE PROCEDURE require_stock_rows() LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS ((TABLE placed EXCEPT ALL TABLE stock_rows) UNION ALL (TABLE stock_rows EXCEPT ALL TABLE placed)) THEN
        RAISE 'stock and pg_braid wrote different rows';
    END IF;
END $$;
CALL require_stock_rows();

-- That first pair was the warm-up.
TRUNCATE timings;
SELECT format('CALL timed(%L, %L)', :'statement', run % 2 = 0) FROM generate_series(1, 10) run \gexec

\echo
\echo 'INSERT INTO flights SELECT * FROM staging;      (median of five runs each)'
\echo
TABLE medians;
SELECT format('  Both wrote the same %s rows to the same partitions.', to_char(count(*), 'FM999,999')) FROM flights;

\echo
TRUNCATE flights;
EXPLAIN (ANALYZE, COSTS OFF, TIMING OFF, SUMMARY OFF) INSERT INTO flights SELECT * FROM staging;

\echo
\echo 'partition     rows  writers'
SELECT format('%-10s %7s %8s  %s', partition, to_char(rows, 'FM999,999'), writers,
              repeat('#', ceil(48.0 * rows / max(rows) OVER ())::int))
FROM braid.last_write_partitions() ORDER BY rows DESC;
