# A worker waits for another transaction's row. If that has changed, the leader rechecks it. The writers give way only
# if the recheck could have to wait.

setup {
    SET client_min_messages = error;
    CREATE EXTENSION IF NOT EXISTS pg_braid;
    RESET client_min_messages;
    CREATE TABLE t (id int, kind int, n int, PRIMARY KEY (id, kind)) PARTITION BY LIST (kind);
    CREATE TABLE t_0 PARTITION OF t FOR VALUES IN (0);
    CREATE TABLE t_1 PARTITION OF t FOR VALUES IN (1);
    INSERT INTO t SELECT id, 0, 0 FROM generate_series(1, 2000) id;
}

teardown { DROP TABLE t; }

session bulk
setup { LOAD 'pg_braid'; SET braid.force = on; SET braid.max_writers = 2; SET min_parallel_table_scan_size = 0; }
step snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM t; }
step update { UPDATE t SET n = n + 1 WHERE n < 100; }
step update_from { WITH u AS (UPDATE t SET n = n + s FROM generate_series(1, 2000) s WHERE s = id RETURNING *)
                   SELECT n FROM u WHERE id = 500; }
step delete { DELETE FROM t WHERE n < 100; }
step merge { MERGE INTO t USING generate_series(1, 2000) s ON s = id
             WHEN MATCHED THEN UPDATE SET n = n + 1 WHEN NOT MATCHED THEN INSERT VALUES (s, 1, 7); }
step merge_deleting { MERGE INTO t USING generate_series(1, 2000) s ON s = id
                      WHEN MATCHED AND n = 10 THEN DELETE WHEN MATCHED THEN UPDATE SET n = 1; }
step who { SELECT rows, worker_rows, fallback_reasons FROM braid.recent_writes ORDER BY id DESC LIMIT 1; }
step end { ROLLBACK; }

session other
step change { BEGIN; UPDATE t SET n = 10 WHERE id = 500; }
step disqualify { BEGIN; UPDATE t SET n = 1000 WHERE id = 500; }
step remove { BEGIN; DELETE FROM t WHERE id = 500; }
step lock { BEGIN; SELECT n FROM t WHERE id = 500 FOR SHARE; }
step move { BEGIN; UPDATE t SET kind = 1 WHERE id = 500; }
step commit { COMMIT; }
step rollback { ROLLBACK; }
step look { SELECT n, count(*) FROM t GROUP BY n ORDER BY n; }

permutation change update commit who look
permutation change update rollback who look
permutation disqualify update commit who look
permutation remove update commit who look
permutation lock update commit who look
permutation change delete commit who look
permutation disqualify delete commit who look
permutation remove delete commit who look
permutation snapshot change update commit end
permutation snapshot remove delete commit end
permutation change update_from commit who
permutation move update commit look
permutation change merge commit who look
permutation remove merge commit who look
permutation change merge_deleting commit who look
