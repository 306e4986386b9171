# The workers have exited when a load's statement ends, yet maintenance on what they wrote waits for its transaction.

setup {
    SET client_min_messages = error;
    CREATE EXTENSION IF NOT EXISTS pg_braid;
    RESET client_min_messages;
    CREATE TABLE t (id int, kind int, note text, PRIMARY KEY (id, kind)) PARTITION BY LIST (kind);
    CREATE TABLE t_0 PARTITION OF t FOR VALUES IN (0);
    CREATE TABLE t_1 PARTITION OF t FOR VALUES IN (1);
    CREATE TABLE t_2 PARTITION OF t FOR VALUES IN (2);
    ALTER TABLE t_1 ALTER note SET STORAGE EXTERNAL;
    CREATE TABLE source AS
    SELECT id, id % 2 AS kind, CASE WHEN id % 100 = 1 THEN 9000 ELSE 1 END AS length
    FROM generate_series(1, 2000) id;
}

# REINDEX CONCURRENTLY cannot run in a function, so the TOAST table needs a name that is known in advance.
setup {
    DO $$
    BEGIN
        SET LOCAL allow_system_table_mods = on;
        EXECUTE format('ALTER TABLE %s RENAME TO braid_toast', (SELECT reltoastrelid::regclass FROM pg_class WHERE relname = 't_1'));
    END $$;
}

teardown { DROP TABLE t, source; }

# One worker only: the tester would take two that queue to extend a table for a blocked session.
session loader
setup { LOAD 'pg_braid'; SET braid.force = on; SET braid.max_writers = 2; SET min_parallel_table_scan_size = 0; }
step load { BEGIN; INSERT INTO t SELECT id, kind, repeat('x', length) FROM source; SELECT rows, worker_rows FROM braid.last_write(); }
step commit { COMMIT; }
step rollback { ROLLBACK; }

session other
setup { SET enable_seqscan = off; }
step create_index { CREATE INDEX CONCURRENTLY ON t_1 ((-id)); }
step reindex { REINDEX INDEX CONCURRENTLY t_1_pkey; }
step reindex_toast { REINDEX TABLE CONCURRENTLY pg_toast.braid_toast; }
step truncate { TRUNCATE t_1; }
step add_check { ALTER TABLE t_1 ADD CHECK (id < 1999); }
step change_idle_leaf { TRUNCATE t_2; CREATE INDEX ON t_2 (id); }
step count_by_new_index { SELECT count(*) FROM t_1 WHERE -id < 0; }
step count_by_key { SELECT count(*) FROM t_1 WHERE id > 0; }
step read_toast { SELECT count(*) FROM t_1 WHERE note = repeat('x', 9000); }
step count_all { SELECT count(*) FROM t; }

permutation load create_index commit count_by_new_index
permutation load create_index rollback count_by_new_index
permutation load reindex commit count_by_key
permutation load reindex_toast commit read_toast
permutation load truncate commit count_all
permutation load add_check commit
permutation load change_idle_leaf commit count_all
