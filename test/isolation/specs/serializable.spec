# SERIALIZABLE finds the same anomalies as on stock, although only workers write.

setup {
    SET client_min_messages = error;
    CREATE EXTENSION IF NOT EXISTS pg_braid;
    RESET client_min_messages;
    CREATE TABLE t (id int, kind int, note text, PRIMARY KEY (id, kind)) PARTITION BY LIST (kind);
    CREATE TABLE t_0 PARTITION OF t FOR VALUES IN (0);
    CREATE TABLE t_1 PARTITION OF t FOR VALUES IN (1);
    CREATE TABLE t_2 PARTITION OF t FOR VALUES IN (2);
}

teardown { DROP TABLE t; }

session a
setup { LOAD 'pg_braid'; SET braid.force = on; SET braid.max_writers = 2; SET braid.enable_write = on; }
step a_stock { SET braid.enable_write = off; }
step a_read { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT count(*) FROM t_1; }
step a_load {
    INSERT INTO t SELECT generate_series(1, 2000), 0;
    SELECT rows, worker_rows FROM braid.last_write();
}
step a_commit { COMMIT; }

session b
setup { LOAD 'pg_braid'; SET braid.force = on; SET braid.max_writers = 2; SET braid.enable_write = on; }
step b_stock { SET braid.enable_write = off; }
step b_begin { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step b_read { SELECT count(*) FROM t_0; }
step b_load {
    INSERT INTO t SELECT generate_series(1, 2000), 1;
    SELECT rows, worker_rows FROM braid.last_write();
}
step b_commit { COMMIT; }

session c
setup { LOAD 'pg_braid'; SET braid.force = on; SET braid.max_writers = 2; SET braid.enable_write = on; }
step c_stock { SET braid.enable_write = off; }
step c_begin { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT; }
step c_read { SELECT count(*) FROM t_0; }
step c_load {
    INSERT INTO t SELECT generate_series(1, 2000), 2;
    SELECT rows, worker_rows FROM braid.last_write();
}
step c_read_all { SELECT kind, count(*) FROM t GROUP BY kind ORDER BY kind; }
step c_commit { COMMIT; }
step count { SELECT kind, count(*) FROM t GROUP BY kind ORDER BY kind; }

# Two loads that each fill the leaf that the other found empty cannot both commit.
permutation a_read b_begin b_read a_load b_load a_commit b_commit count
permutation a_stock b_stock a_read b_begin b_read a_load b_load a_commit b_commit count

# A report sees b's load without a's, which has to come before it.
permutation a_read b_begin b_load b_commit c_begin c_read_all c_commit a_load a_commit count
permutation a_stock b_stock a_read b_begin b_load b_commit c_begin c_read_all c_commit a_load a_commit count

# c comes before a, and a before b. That is refused because c wrote, and would pass if it counted as read-only.
permutation c_begin c_read a_read b_begin b_load b_commit c_load c_commit a_load a_commit count
permutation a_stock b_stock c_stock c_begin c_read a_read b_begin b_load b_commit c_load c_commit a_load a_commit count
