# A worker waits for another transaction that has inserted, changed or deleted one of its keys.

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
step upsert { INSERT INTO t SELECT id, 0, 5 FROM generate_series(1, 3000) id
              ON CONFLICT (id, kind) DO UPDATE SET n = t.n + 1 WHERE t.n < 100; }
step merge { MERGE INTO t USING generate_series(1, 3000) s ON s = id
             WHEN MATCHED AND n < 100 THEN UPDATE SET n = n + 1 WHEN NOT MATCHED THEN INSERT VALUES (s, 0, 5); }
step who { SELECT rows, worker_rows, fallback_reasons FROM braid.recent_writes ORDER BY id DESC LIMIT 1; }
step end { ROLLBACK; }

session other
step change { BEGIN; UPDATE t SET n = 10 WHERE id = 500; }
step disqualify { BEGIN; UPDATE t SET n = 1000 WHERE id = 500; }
step remove { BEGIN; DELETE FROM t WHERE id = 500; }
step lock { BEGIN; SELECT n FROM t WHERE id = 500 FOR SHARE; }
step add { BEGIN; INSERT INTO t VALUES (2500, 0, 20); }
step commit { COMMIT; }
step rollback { ROLLBACK; }
step look { SELECT n, count(*) FROM t GROUP BY n ORDER BY n; }

permutation change upsert commit who look
permutation disqualify upsert commit who look
permutation remove upsert commit who look
permutation remove upsert rollback who look
permutation lock upsert commit who look
permutation add upsert rollback who look
permutation change merge commit who look
permutation disqualify merge commit who look
permutation remove merge commit who look
permutation remove merge rollback who look
permutation lock merge commit who look
permutation add merge rollback who look
permutation snapshot add upsert commit end
permutation snapshot change upsert commit end
permutation snapshot change merge commit end
permutation add upsert commit who look
permutation add merge commit look
