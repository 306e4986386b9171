-- Under the new release: the copy goes on through the update, and takes each row once.
ALTER EXTENSION pg_braid UPDATE;
DO $$ BEGIN
    ASSERT (SELECT count(*) FROM copied) < (SELECT count(*) FROM staging);
END $$;
SELECT braid.backfill_set('move', rows_per_second => -1);
CALL braid.backfill_wait('move');
DO $$ BEGIN
    ASSERT NOT EXISTS ((TABLE copied EXCEPT ALL TABLE staging) UNION ALL (TABLE staging EXCEPT ALL TABLE copied));
END $$;
