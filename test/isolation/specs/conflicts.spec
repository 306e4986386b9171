# A worker that meets another transaction's key waits for it, and the server finds a deadlock through that wait.

setup {
    SET client_min_messages = error;
    CREATE EXTENSION IF NOT EXISTS pg_braid;
    RESET client_min_messages;
    CREATE TABLE t (id int, kind int, note text, PRIMARY KEY (id, kind)) PARTITION BY LIST (kind);
    CREATE TABLE t_0 PARTITION OF t FOR VALUES IN (0);
    CREATE TABLE t_1 PARTITION OF t FOR VALUES IN (1);
}

teardown { DROP TABLE t; }

session loader
setup { LOAD 'pg_braid'; SET braid.force = on; SET braid.max_writers = 2; SET min_parallel_table_scan_size = 0; SET deadlock_timeout = '10min'; }
step begin { BEGIN; INSERT INTO t VALUES (0, 0); }
step load { INSERT INTO t SELECT id, id % 2 FROM generate_series(1, 2000) id; }
step who_wrote { SELECT rows, worker_rows FROM braid.last_write(); }
step commit { COMMIT; }

session other
setup { SET deadlock_timeout = '10ms'; }
step take_key { BEGIN; INSERT INTO t VALUES (1000, 0); }
step take_loaders_key { INSERT INTO t VALUES (0, 0); }
step other_commit { COMMIT; }
step other_rollback { ROLLBACK; }

session observer
step who_waits {
    SELECT backend_type FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'transactionid';
}
step count { SELECT count(*) FROM t; }

permutation take_key load who_waits other_commit count
permutation take_key load who_waits other_rollback who_wrote count
permutation begin load who_wrote take_key commit other_rollback count

# The other session has the shorter timeout, so it is the one to fail.
permutation begin take_key load(take_loaders_key) who_waits take_loaders_key(*) other_rollback who_wrote commit count
