# One check for each distinct key locks every parent row that the load refers to, and no other.

setup {
    SET client_min_messages = error;
    CREATE EXTENSION IF NOT EXISTS pg_braid;
    RESET client_min_messages;
    CREATE TABLE kinds (kind int PRIMARY KEY, name text);
    INSERT INTO kinds VALUES (0), (1), (2);
    CREATE TABLE t (id int, kind int REFERENCES kinds);
}

teardown { DROP TABLE t, kinds; }

session loader
setup { LOAD 'pg_braid'; SET braid.force = on; SET braid.max_writers = 2; }
step begin { BEGIN; }
step take_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM kinds; }
step load { INSERT INTO t SELECT id, id % 2 FROM generate_series(1, 2000) id; }
step load_new_kind { INSERT INTO t SELECT id, 3 FROM generate_series(1, 2000) id; }
step who_wrote { SELECT rows, worker_rows FROM braid.last_write(); }
step commit { COMMIT; }
step rollback { ROLLBACK; }

session other
step other_begin { BEGIN; }
step delete_used { DELETE FROM kinds WHERE kind = 1; }
step delete_unused { DELETE FROM kinds WHERE kind = 2; }
step rename_used { UPDATE kinds SET name = 'one' WHERE kind = 1; }
step add_kind { INSERT INTO kinds VALUES (3); }
step other_commit { COMMIT; }
step other_rollback { ROLLBACK; }
step count { SELECT count(*) FROM t; }

permutation begin load who_wrote delete_unused rename_used delete_used commit count
permutation begin load who_wrote delete_used rollback count
permutation other_begin delete_used load other_commit count
permutation other_begin delete_used load other_rollback who_wrote count
permutation take_snapshot delete_used load rollback count
permutation take_snapshot add_kind load_new_kind rollback count
