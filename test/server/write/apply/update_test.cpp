// UPDATE and DELETE in one session. The generated tests combine these features at random.
#include "fixtures/changes.hpp"
#include "fixtures/checks.hpp"

namespace {

const std::string update_all = "UPDATE t SET v = v || id";

// As a trigger function. It notes each call in a table, in order.
const std::string logging_function = R"(
    CREATE TABLE log (n serial, line text);
    CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
        $$BEGIN INSERT INTO log (line) VALUES (concat(TG_OP, TG_TABLE_NAME, OLD, NEW)); RETURN NULL; END$$;)";

}  // namespace

BOOST_FIXTURE_TEST_SUITE(updates, Changes)

BOOST_AUTO_TEST_CASE(every_command_runs_unforced_with_any_number_of_workers) {
    stop_forcing(db);
    for (int k = 0; k < 4; ++k) db.exec(compose("ALTER TABLE t{} SET (fillfactor = 10)", k));
    db.exec(
        "TRUNCATE t; INSERT INTO s SELECT generate_series(7001, 60000), 0; UPDATE s SET k = id / 2 % 4, v = "
        "md5(id::text)");
    db.exec("INSERT INTO t SELECT * FROM s WHERE id % 4 > 0; ANALYZE t, s; CREATE TABLE archive (LIKE t)");
    BOOST_TEST(contains(result_text(db.exec("EXPLAIN " + update_all)), "Parallel Seq Scan"));
    for (const std::string& change :
         {update_all, update_all + " RETURNING id", std::string("DELETE FROM t USING s WHERE s.id = t.id"),
          std::string("INSERT INTO t TABLE s ON CONFLICT (id, k) DO UPDATE SET v = 'new'"),
          std::string("MERGE INTO t USING s ON s.id = t.id WHEN MATCHED THEN UPDATE SET v = 'new' "
                      "WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.k, s.v)"),
          std::string("WITH d AS (DELETE FROM t RETURNING *) INSERT INTO archive TABLE d")}) {
        BOOST_TEST(as_stock({.before = "SET LOCAL max_parallel_workers = 0", .load = change}).worker_rows == 0);
        as_stock({.before = "SET LOCAL max_parallel_workers_per_gather = 0", .load = change});
        as_stock({.before = "SET LOCAL braid.max_writers = 2", .load = change});
        in_parallel({.before = "SET LOCAL parallel_leader_participation = off", .load = change});
    }
}

BOOST_AUTO_TEST_CASE(few_rows_start_no_worker_whatever_the_estimate) {
    stop_forcing(db);
    const std::string plan = result_text(db.exec("EXPLAIN ANALYZE UPDATE t SET v = 'x' WHERE id + 0 < 20"));
    BOOST_TEST((!contains(plan, "Braid") || contains(plan, "Writers Launched: 1")), plan);
    BOOST_TEST(!contains(result_text(db.exec("EXPLAIN DELETE FROM t WHERE id = 2 AND k = 1")), "Braid"));
}

BOOST_AUTO_TEST_CASE(one_table_takes_every_writer) {
    fill(60'000);
    db.exec("SET braid.write_routing = round_robin; CREATE TABLE hot AS TABLE s; ALTER TABLE hot ADD UNIQUE (id)");
    for (const char* change :
         {"UPDATE hot SET k = 0", "INSERT INTO hot TABLE s ON CONFLICT (id) DO UPDATE SET k = 1", "DELETE FROM hot"}) {
        db.exec(change);
        BOOST_TEST(db.integer("SELECT writers FROM braid.recent_writes ORDER BY id DESC LIMIT 1") >= 3, change);
    }
}

// The server lets go of the page while it toasts, under a row lock that a sibling would take for its own.
BOOST_AUTO_TEST_CASE(row_that_a_join_repeats_gets_one_new_version) {
    db.exec("DELETE FROM t WHERE id > 1200; SET braid.write_routing = round_robin");
    for (const char* returning : {"", " RETURNING t.id"}) {
        BOOST_TEST(in_parallel({.load = compose("UPDATE t SET v = repeat(s.v, 100) FROM s, generate_series(1, 40) "
                                                "WHERE s.id = t.id{}",
                                                returning)}) == "UPDATE 600");
    }
}

// A cursor tells the command that stored a row from the one that changed it.
BOOST_AUTO_TEST_CASE(rows_of_this_transaction_keep_their_command_ids) {
    for (const int commands : {8, 300}) {
        const std::string before = compose(
            "DO $$BEGIN FOR n IN 1..{} LOOP INSERT INTO t SELECT id, k, repeat(v, 1 + id::int % 50 / 49 * 200) FROM s "
            "WHERE id % 2 = 1 AND id / 2 % {} = n - 1; END LOOP; END$$;"
            "DECLARE earlier CURSOR FOR SELECT count(*), sum(hashtext(t::text)) FROM t",
            commands, commands);
        in_parallel(
            {.before = before, .load = update_all + "; DELETE FROM t WHERE id % 3 = 0", .observe = "FETCH earlier"});
        in_parallel(
            {.before = before, .load = update_all + "; SAVEPOINT s; DELETE FROM t; ROLLBACK TO s;" + update_all});
    }
}

BOOST_AUTO_TEST_CASE(combo_ids_of_a_long_transaction_are_bounded) {
    db.exec(
        "CREATE TABLE log (n int); BEGIN; DO $$BEGIN FOR n IN 1..50000 LOOP INSERT INTO log VALUES (n); END LOOP; "
        "END$$");
    const WritesSince writes(db);
    for (int repeat = 0; repeat < 8; ++repeat) db.exec(update_all);
    BOOST_TEST(writes.worker_rows() >= 3 * rows / 2);
    BOOST_TEST(contains(writes.reasons(), "too many commands"));
    db.exec("COMMIT");
    check_holds(db, "t", "(SELECT id, k, 'old' || repeat(id::text, 8) FROM s WHERE id % 2 = 0)");
}

BOOST_AUTO_TEST_CASE(policy_with_a_subquery_refuses_a_row_before_a_constraint_does) {
    const std::string before =
        "CREATE ROLE editor; CREATE TABLE allowed AS VALUES ('old'), ('new'); GRANT ALL ON t, allowed TO editor;"
        "GRANT pg_read_all_stats TO editor; ALTER TABLE t ENABLE ROW LEVEL SECURITY, ADD CHECK (v <> 'bad');"
        "CREATE POLICY known ON t USING (v IN (TABLE allowed)); SET LOCAL ROLE editor";
    in_parallel({.before = before, .load = "UPDATE t SET v = 'new'"});
    BOOST_TEST(
        as_stock({.before = before, .load = "UPDATE t SET v = CASE id WHEN 4000 THEN 'bad' ELSE 'new' END"}).verdict ==
        "42501");
}

// Vacuum must know that the multixacts are in use after their workers have gone.
BOOST_AUTO_TEST_CASE(rows_that_another_session_has_locked_survive_a_vacuum) {
    Connection other = connect();
    other.exec("BEGIN; SELECT FROM t FOR KEY SHARE");
    const WritesSince writes(db);
    db.exec("BEGIN;" + update_all);
    other.exec("COMMIT");
    other.exec("VACUUM FREEZE t");
    db.exec("COMMIT");
    BOOST_TEST(writes.worker_rows() == rows / 2);
    check_holds(db, "t", "(SELECT id, k, 'old' || id FROM s WHERE id % 2 = 0)");
}

BOOST_AUTO_TEST_CASE(order_of_stock_decides_whether_keys_collide) {
    BOOST_TEST(left_to_stock({.load = "UPDATE t SET id = id - 8"}, "gave way") == "UPDATE 3000");
    BOOST_TEST(as_stock({.load = "UPDATE t SET id = id + 8"}).verdict == "23505");
    // The row that frees the key is in a later block and another lane, and that may well go first.
    for (int first = 2; first < 100; first += 8) {
        BOOST_TEST(as_stock({.load = compose(
                                 "UPDATE t SET id = CASE id WHEN {} THEN 5002 WHEN 5002 THEN -1 ELSE id END", first)})
                       .verdict == "23505");
    }
    in_parallel({.load = "UPDATE t SET id = id, k = k, v = 'same key'"});
    in_parallel({.load = "UPDATE t SET id = -id"});
}

BOOST_AUTO_TEST_CASE(triggers_and_returning_follow_the_order_of_stock) {
    db.exec(
        logging_function +
        "CREATE TRIGGER note AFTER INSERT OR UPDATE OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION note();"
        "CREATE TRIGGER once BEFORE UPDATE OR DELETE ON t EXECUTE FUNCTION note();"
        "CREATE TRIGGER also_once AFTER UPDATE OR DELETE ON t EXECUTE FUNCTION note(); SET braid.write_mem = '1MB'");
    const std::string log = "SELECT line FROM log ORDER BY n";
    for (const char* change : {"UPDATE t SET v = id", "UPDATE t SET k = 3 - k", "DELETE FROM t WHERE id % 3 > 0"})
        in_parallel({.load = compose("{} RETURNING tableoid, t", change), .observe = log});
    left_to_stock({.load = "UPDATE t SET id = id - 8 RETURNING *", .observe = log}, "gave way");
}

BOOST_AUTO_TEST_CASE(foreign_keys_act_on_both_sides) {
    const auto child = [](const char* action) {
        return compose(
            "CREATE TABLE child AS SELECT id, k FROM t WHERE id % 50 = 0; ALTER TABLE child ADD FOREIGN KEY "
            "(id, k) REFERENCES t ON UPDATE {} ON DELETE {}",
            action, action);
    };
    for (const char* change : {"UPDATE t SET id = -id", "UPDATE t SET k = 3 - k", "DELETE FROM t WHERE id > 900"}) {
        for (const char* action : {"CASCADE", "SET NULL", "SET DEFAULT"})
            in_parallel({.before = child(action), .load = change, .observe = "TABLE child ORDER BY 1"});
        for (const char* action : {"RESTRICT", "NO ACTION"})
            BOOST_TEST(as_stock({.before = child(action), .load = change}).verdict.starts_with("23"));
    }
    db.exec(
        "CREATE TABLE word (v text PRIMARY KEY); INSERT INTO word VALUES ('old'), ('new');"
        "ALTER TABLE t ADD FOREIGN KEY (v) REFERENCES word");
    in_parallel({.load = "UPDATE t SET v = 'new'"});
    BOOST_TEST(as_stock({.load = "UPDATE t SET v = CASE id WHEN 4000 THEN 'other' ELSE 'new' END"}).verdict == "23503");
}

BOOST_AUTO_TEST_CASE(statistics_count_what_workers_changed) {
    std::vector<std::string> seen;
    for (const bool on_braid : {false, true}) {
        db.exec("DROP TABLE IF EXISTS roomy; CREATE TABLE roomy (LIKE s, UNIQUE (id)) WITH (fillfactor = 40)");
        on_stock(db, [&] { return db.exec("INSERT INTO roomy TABLE s"); });
        db.exec(compose("SET braid.enable_write = {}", on_braid));
        for (const char* change : {"UPDATE roomy SET k = 1", "DELETE FROM roomy WHERE id % 3 = 0",
                                   "BEGIN; UPDATE roomy SET id = -id; ROLLBACK"}) {
            db.exec(compose("{}; SELECT pg_stat_force_next_flush()", change));
        }
        seen.push_back(
            result_text(db.exec("SELECT n_tup_upd, n_tup_hot_upd, n_tup_del, n_live_tup "
                                "FROM pg_stat_user_tables WHERE relname = 'roomy'")));
    }
    BOOST_TEST(seen[0].starts_with("10000|6000|2000|4000"), seen[0]);
    BOOST_TEST(seen[1] == seen[0]);
}

BOOST_AUTO_TEST_CASE(what_workers_cannot_do_is_left_to_stock_with_a_reason) {
    db.exec("CREATE TABLE parent (LIKE t); CREATE TABLE heir () INHERITS (parent); INSERT INTO heir TABLE t");
    left_to_stock({.load = "UPDATE parent SET v = 'x'"}, "inheritance");
    in_parallel({.load = "UPDATE heir SET v = 'x'"});
    left_to_stock({.load = "DELETE FROM t USING (TABLE s FOR SHARE) s WHERE s.id = t.id"}, "FOR SHARE");
    left_to_stock({.load = "WITH d AS (DELETE FROM t RETURNING *) INSERT INTO t TABLE d"}, "two parts");
    left_to_stock({.load = "WITH d AS (DELETE FROM t RETURNING id) UPDATE s SET v = 'x' FROM d WHERE d.id = s.id"},
                  "comes after another write");
    left_to_stock(
        {.before = logging_function + "CREATE TRIGGER note BEFORE DELETE ON t FOR EACH ROW EXECUTE FUNCTION note()",
         .load = "DELETE FROM t"},
        "note()");
    BOOST_TEST(as_stock({.before = "DECLARE c CURSOR FOR TABLE t FOR UPDATE; FETCH c",
                         .load = "DELETE FROM t WHERE CURRENT OF c"})
                   .worker_rows == 0);
    db.exec("SET default_transaction_isolation = serializable");
    left_to_stock({.load = update_all}, "SERIALIZABLE");
}

BOOST_AUTO_TEST_CASE(cached_plan_takes_new_parameters) {
    db.exec(
        "SET plan_cache_mode = force_generic_plan; PREPARE rename (text, int) AS UPDATE t SET v = $1 WHERE k <= $2");
    BOOST_TEST(in_parallel({.load = "EXECUTE rename ('one', 0)"}) == "UPDATE 750");
    BOOST_TEST(in_parallel({.load = "EXECUTE rename (NULL, 2)"}) == "UPDATE 2250");
}

BOOST_AUTO_TEST_CASE(insert_that_follows_an_update_computes_every_generated_column) {
    db.exec(
        "CREATE TABLE u (id bigint PRIMARY KEY, v int, twice bigint GENERATED ALWAYS AS (2 * id) STORED);"
        "CREATE INDEX ON u ((v + 1)); INSERT INTO u SELECT id, 0 FROM s WHERE id <= 5000; SET braid.max_writers = 2");
    in_parallel({.load = "MERGE INTO u USING (TABLE s ORDER BY id) s ON s.id = u.id WHEN MATCHED THEN UPDATE SET v = 1 "
                         "WHEN NOT MATCHED THEN INSERT VALUES (s.id, 1)",
                 .observe = "TABLE u ORDER BY id"});
}

// CLUSTER keeps a row's transaction id, and gives its own to the row's toasted values.
BOOST_AUTO_TEST_CASE(toasted_values_that_this_transaction_has_clustered_keep_their_command_ids) {
    db.exec(R"(
        CREATE TABLE u (id bigint PRIMARY KEY, v text); ALTER TABLE u ALTER v SET STORAGE EXTERNAL;
        INSERT INTO u SELECT id, repeat(v, 1 + id::int % 10 / 9 * 200) FROM s;
        CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN coalesce(NEW, OLD); END')");
    for (const char* history : {"CREATE TRIGGER keep BEFORE UPDATE OR DELETE ON u FOR EACH ROW EXECUTE FUNCTION keep()",
                                "DO $$BEGIN FOR n IN 1..300 LOOP INSERT INTO t VALUES (-n, 0); END LOOP; END$$"}) {
        for (const char* change : {"UPDATE u SET v = 'short'", "DELETE FROM u"}) {
            in_parallel({.before = compose("{}; CLUSTER u USING u_pkey", history),
                         .load = compose("SAVEPOINT s; {}; ROLLBACK TO s", change),
                         .observe = "SET LOCAL braid.enable_write = off; WITH d AS (DELETE FROM u RETURNING v) "
                                    "SELECT sum(hashtext(v)) FROM d"});
        }
    }
}

// The planner does not see that such an update sets the partition key.
BOOST_AUTO_TEST_CASE(row_moves_when_the_whole_row_is_the_partition_key) {
    db.exec(R"sql(
        CREATE TABLE u (a int, b int) PARTITION BY LIST ((u));
        CREATE TABLE u1 PARTITION OF u FOR VALUES IN ('(1,2)'); CREATE TABLE u2 PARTITION OF u FOR VALUES IN ('(2,4)');
        INSERT INTO u SELECT 1, 2 FROM s)sql");
    left_to_stock({.load = "UPDATE u SET a = 2, b = 4", .observe = "SELECT count(*) FROM u2"}, "left its partition");
}

BOOST_AUTO_TEST_CASE(condition_of_a_trigger_sees_the_system_columns_of_the_old_row) {
    db.exec(R"(
        CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
        CREATE TRIGGER skip BEFORE UPDATE OR DELETE ON t FOR EACH ROW
            WHEN (OLD.tableoid = 't1'::regclass OR OLD.ctid < '(2,0)') EXECUTE FUNCTION skip())");
    for (const char* change : {"UPDATE t SET v = 'new'", "DELETE FROM t",
                               "INSERT INTO t TABLE s ON CONFLICT (id, k) DO UPDATE SET v = 'new'"})
        in_parallel({.load = change});
}

BOOST_AUTO_TEST_CASE(key_changes_in_rows_that_this_transaction_has_locked) {
    in_parallel({.before = "SELECT FROM t FOR UPDATE", .load = "UPDATE t SET id = -id"});
}

BOOST_AUTO_TEST_CASE(returned_ids_are_those_of_the_transaction) {
    for (const char* change : {"UPDATE t SET v = 'new' RETURNING xmin", "DELETE FROM t RETURNING xmax"})
        left_to_stock({.load = compose("{} = pg_current_xact_id()::xid", change)}, "xmin or xmax");
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_CASE(prepared_change_survives_a_crash) {
    Changes server(Settings{{"max_prepared_transactions", "1"}, {"wal_consistency_checking", "all"}});
    const WritesSince writes(server.db);
    server.db.exec("BEGIN; DELETE FROM t WHERE id % 3 = 0; UPDATE t SET k = 3 - k; PREPARE TRANSACTION 'changes'");
    BOOST_TEST(writes.worker_rows() == Changes::rows / 2);
    server.crash_and_recover();
    BOOST_TEST(server.db.try_exec("SET lock_timeout = 10; DELETE FROM t").sqlstate == "55P03");
    server.db.exec("COMMIT PREPARED 'changes'");
    check_holds(server.db, "t", "(SELECT id, 3 - k, 'old'::text FROM s WHERE id % 2 = 0 AND id % 3 > 0)");
}
