-- Under release 0.1.0, after the demo's tables are made: a copy of the flights that is begun, and too slow to finish.
ALTER TABLE staging ADD PRIMARY KEY (time_hour, carrier, flight);
CREATE TABLE copied (LIKE staging);
SELECT braid.backfill_create('move');
SELECT braid.backfill_add('move', 'staging', 'copied', batch_rows => 1000);
SELECT braid.backfill_set('move', rows_per_second => 1000);
SELECT braid.backfill_start('move');
DO $$ BEGIN
    WHILE NOT EXISTS (TABLE copied) LOOP PERFORM pg_sleep(0.1); END LOOP;
END $$;
