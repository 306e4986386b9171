# Other sessions see all of a load or none of it.

setup {
    SET client_min_messages = error;
    CREATE EXTENSION IF NOT EXISTS pg_braid;
    RESET client_min_messages;
    CREATE TABLE t (id int, kind int, note text, PRIMARY KEY (id, kind)) PARTITION BY LIST (kind);
    CREATE TABLE t_0 PARTITION OF t FOR VALUES IN (0);
    CREATE TABLE t_1 PARTITION OF t FOR VALUES IN (1);
    CREATE TABLE source AS SELECT id, id % 2 AS kind FROM generate_series(1, 5000) id;
}

teardown { DROP TABLE t, source; }

session loader
setup { LOAD 'pg_braid'; SET braid.force = on; SET braid.max_writers = 2; SET min_parallel_table_scan_size = 0; }
step begin { BEGIN; }
step begin_repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM source; }
step load { INSERT INTO t SELECT * FROM source ORDER BY id; }
step load_partial { INSERT INTO t TABLE source; }
step who_wrote { SELECT rows, worker_rows FROM braid.last_write(); }
step commit { COMMIT; }
step rollback { ROLLBACK; }

# An uncommitted copy of the last key holds the load up near its end.
session blocker
step hold_last_key { BEGIN; INSERT INTO t VALUES (5000, 0); }
step release { ROLLBACK; }

session reader
step count { SELECT count(*) FROM t; }
step count_while_written { SELECT count(*), pg_relation_size('t_0') > 8192 AS has_pages FROM t; }
step snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM t; }
step end_snapshot { COMMIT; }
step shrink_source { DELETE FROM source WHERE id > 1000; }

permutation hold_last_key begin load count_while_written release who_wrote count commit count
permutation begin load_partial who_wrote count rollback count
permutation snapshot load_partial who_wrote count end_snapshot count

# Workers read the source with the caller's snapshot.
permutation begin_repeatable shrink_source load_partial who_wrote commit count
