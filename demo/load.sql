-- Loads the flights into a staging table, and makes an empty table with one partition for each carrier.
CREATE EXTENSION pg_braid;

CREATE TABLE staging (
    time_hour timestamptz, carrier text, flight int, tailnum text, origin text, dest text,
    dep_delay int, arr_delay int, distance int
);
\copy staging FROM PROGRAM 'xz -dc "$BRAID_DATA/flights.csv.xz"' (FORMAT csv, HEADER)
VACUUM ANALYZE staging;

CREATE TABLE flights (LIKE staging, PRIMARY KEY (time_hour, carrier, flight)) PARTITION BY LIST (carrier);
SELECT DISTINCT format('CREATE TABLE %I PARTITION OF flights FOR VALUES IN (%L)', 'flights_' || lower(carrier), carrier)
FROM staging \gexec
