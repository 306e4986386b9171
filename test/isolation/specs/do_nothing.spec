# A worker waits for another transaction's key, and gives way only to a row that the isolation level lets it see.

setup {
    SET client_min_messages = error;
    CREATE EXTENSION IF NOT EXISTS pg_braid;
    RESET client_min_messages;
    CREATE TABLE t (id int PRIMARY KEY, owner text);
}

teardown { DROP TABLE t; }

session loader
setup { LOAD 'pg_braid'; SET braid.force = on; SET braid.max_writers = 2; }
step begin { BEGIN; }
step take_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM t; }
step load { INSERT INTO t SELECT id % 1000, 'loader' FROM generate_series(1, 2000) id ON CONFLICT DO NOTHING; }
step who_wrote { SELECT rows, worker_rows FROM braid.last_write(); }
step commit { COMMIT; }

session other
step take_key { BEGIN; INSERT INTO t VALUES (500, 'other') ON CONFLICT DO NOTHING; }
step other_commit { COMMIT; }
step other_rollback { ROLLBACK; }
step owners { SELECT owner, count(*) FROM t GROUP BY owner ORDER BY owner; }

permutation take_key load other_commit who_wrote owners
permutation take_key load other_rollback who_wrote owners
permutation begin load who_wrote take_key commit other_commit owners
permutation take_snapshot take_key load other_commit commit owners
permutation take_key other_commit take_snapshot load who_wrote commit owners
