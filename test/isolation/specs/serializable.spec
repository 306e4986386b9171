# Two loads that each fill the leaf that the other found empty cannot both commit.

setup {
    SET client_min_messages = error;
    CREATE EXTENSION IF NOT EXISTS pg_braid;
    RESET client_min_messages;
    CREATE TABLE t (id int, kind int, note text, PRIMARY KEY (id, kind)) PARTITION BY LIST (kind);
    CREATE TABLE t_0 PARTITION OF t FOR VALUES IN (0);
    CREATE TABLE t_1 PARTITION OF t FOR VALUES IN (1);
}

teardown { DROP TABLE t; }

session a
setup { LOAD 'pg_braid'; SET braid.force = on; SET braid.max_writers = 2; SET min_parallel_table_scan_size = 0; }
step a_read { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT count(*) FROM t_1; }
step a_load {
    INSERT INTO t SELECT generate_series(1, 2000), 0;
    SELECT rows, worker_rows, cardinality(fallback_reasons) AS reasons FROM braid.last_write();
}
step a_commit { COMMIT; }

session b
setup { LOAD 'pg_braid'; SET braid.force = on; SET braid.max_writers = 2; SET min_parallel_table_scan_size = 0; }
step b_read { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT count(*) FROM t_0; }
step b_load { INSERT INTO t SELECT generate_series(1, 2000), 1; }
step b_commit { COMMIT; }
step count { SELECT kind, count(*) FROM t GROUP BY kind; }

permutation a_read b_read a_load b_load a_commit b_commit count
