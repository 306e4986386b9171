// Backfills: keys, statements, order, rates and failures.
#include "fixtures/backfills.hpp"

#include <chrono>

BOOST_FIXTURE_TEST_SUITE(backfill, Backfilling<>)

BOOST_AUTO_TEST_CASE(several_workers_copy_one_stream_through_the_batched_path) {
    create_copy_job(30'000, 5000);
    db.exec(R"(CREATE EXTENSION pg_walinspect; ALTER TABLE t ADD pid int DEFAULT pg_backend_pid())");
    const std::string before = db.text("SELECT pg_current_wal_lsn()");
    // The lock holds the first batch until a second worker has one too.
    Connection holder = connect();
    holder.exec("BEGIN; LOCK t");
    start();
    wait_until("both wait",
               [&] { return count_rows(db, "pg_locks WHERE relation = 't'::regclass AND NOT granted") == 2; });
    holder.exec("COMMIT");
    finish_copy();
    BOOST_TEST(db.integer("SELECT count(DISTINCT pid) FROM t") == 2);
    BOOST_TEST(db.integer(compose("SELECT sum(count) FROM pg_get_wal_stats('{}', pg_current_wal_flush_lsn(), true) "
                                  "WHERE \"resource_manager/record_type\" LIKE 'Heap/INSERT%'",
                                  before)) < 100);
    BOOST_TEST(progress("(state, rows_estimated, position)") == R"row((done,30000,"(30000)"))row");
    wait_until("the workers exit", [&] { return count_rows(db, backfill_workers) == 0; });
}

BOOST_AUTO_TEST_CASE(every_kind_of_key_gives_each_row_once) {
    db.exec("ALTER DATABASE test SET extra_float_digits = -5; ALTER DATABASE test SET DateStyle = 'SQL, DMY'");
    const std::vector<std::pair<std::string, std::string>> keys{
        {"a bigint",
         "SELECT g * 18446744073709551::bigint FROM generate_series(-99, 99) g "
         "UNION VALUES (-9223372036854775808), (9223372036854775807)"},
        {"a text", R"(SELECT md5(g::text) || ''', "\{}' FROM generate_series(1, 200) g UNION VALUES (''), ('NULL'))"},
        {"a uuid", "SELECT gen_random_uuid() FROM generate_series(1, 200)"},
        {"a float8", "SELECT 1 + g * 1e-15 FROM generate_series(1, 200) g"},
        {"a int, b timestamptz", "SELECT g % 3, now() + g * interval '25h' FROM generate_series(1, 200) g"},
        {"a int", "SELECT 1 WHERE false"},
    };
    for (const auto& [columns, rows] : keys) {
        BOOST_TEST_CONTEXT(columns) {
            db.exec(compose(R"(CREATE TABLE "a ""b" ({}, PRIMARY KEY ({})); INSERT INTO "a ""b" {};
                               CREATE TABLE t (LIKE "a ""b"))",
                            columns, contains(columns, ",") ? "a, b" : "a", rows));
            db.exec(R"(SELECT braid.backfill_create('j'), braid.backfill_add('j', '"a ""b"', 't', batch_rows => 7))");
            start();
            BOOST_TEST(wait().ok());
            BOOST_TEST(checksum(db, "t") == checksum(db, R"("a ""b")"));
            db.exec(R"(SELECT braid.backfill_drop('j'); DROP TABLE t, "a ""b")");
        }
    }
}

// The stored rows then have fewer columns than the table, or others.
BOOST_AUTO_TEST_CASE(rows_from_before_a_change_of_columns_are_copied_as_a_query_sees_them) {
    for (const char* change : {"ADD w int", "ADD w int DEFAULT 7", "DROP v, ADD v text, ADD w int"}) {
        BOOST_TEST_CONTEXT(change) {
            create_tables(3000);
            db.exec(compose("ALTER TABLE s {}; ALTER TABLE t ADD w int DEFAULT 9", change));
            db.exec("SELECT braid.backfill_create('j'), braid.backfill_add('j', 's', 't', batch_rows => 1000)");
            start();
            finish_copy();
            BOOST_TEST(checksum(db, "(SELECT id, w FROM t)") == checksum(db, "(SELECT id, w FROM s)"));
            db.exec("SELECT braid.backfill_drop('j'); DROP TABLE s, t");
        }
    }
}

BOOST_AUTO_TEST_CASE(copy_keeps_identities_computes_generated_columns_and_splits_large_values) {
    db.exec(R"(
        CREATE TABLE s (id text NOT NULL CONSTRAINT by_id UNIQUE, n int, v text, size int);
        ALTER TABLE s ALTER v SET STORAGE external;
        INSERT INTO s SELECT g, g, repeat('x', 1000000), 0 FROM generate_series(1, 12) g;
        CREATE TABLE t (size int GENERATED ALWAYS AS (length(v)) STORED, n int GENERATED ALWAYS AS IDENTITY,
                        v text, id text) PARTITION BY LIST (n);
        CREATE TABLE rest PARTITION OF t DEFAULT;
        SELECT braid.backfill_create('j'), braid.backfill_add('j', 's', 't', batch_rows => 3, key => 'by_id'))");
    start();
    finish_copy();
    BOOST_TEST(db.text("SELECT (count(DISTINCT xmin::text), min(size), bool_and(n::text = id)) FROM t") ==
               "(4,1000000,t)");
}

BOOST_AUTO_TEST_CASE(statement_may_insert_update_or_delete) {
    create_tables(1000);
    for (const char* statement : {"WITH b AS (TABLE batch) INSERT INTO t SELECT v, id FROM b RETURNING *; -- all",
                                  "UPDATE t SET v = t.v || '!' FROM batch b WHERE b.id = t.id",
                                  "DELETE FROM s WHERE id IN (SELECT id FROM batch WHERE id > 10)"}) {
        call("create");
        call("add", compose("'s', statement => $${}$$, batch_rows => 99", statement));
        start();
        BOOST_TEST(wait().ok());
        BOOST_TEST(progress("rows_done") == "1000");
        call("drop");
    }
    BOOST_TEST(count_rows(db, "t WHERE v = md5(id::text) || '!'") == 1000);
    BOOST_TEST(count_rows(db, "s") == 10);
}

BOOST_AUTO_TEST_CASE(growing_table_ends_at_the_row_that_was_last_at_the_start) {
    create_copy_job(500, 100);
    db.exec("BEGIN; SELECT braid.backfill_start('j'); INSERT INTO s SELECT generate_series(501, 5000); COMMIT");
    BOOST_TEST(wait().ok());
    BOOST_TEST(count_rows(db, "t") == 500);
}

BOOST_AUTO_TEST_CASE(job_whose_start_is_rolled_back_does_nothing) {
    create_copy_job(500, 100);
    db.exec("BEGIN; SELECT braid.backfill_start('j')");
    BOOST_TEST(wait().sqlstate == "25001");
    db.exec("ROLLBACK");
    wait_until("the worker exits", [&] { return count_rows(db, backfill_workers) == 0; });
    BOOST_TEST(progress("waiting_on") == "backfill_start");
    BOOST_TEST(count_rows(db, "t") == 0);
}

BOOST_AUTO_TEST_CASE(streams_run_in_the_written_order_and_then_together) {
    db.exec("CREATE TABLE log (n serial, stream text)");
    call("create");
    for (const char* name : {"a", R"("B b")", "c"}) {
        db.exec(
            compose("CREATE TABLE {} (id int PRIMARY KEY); INSERT INTO {} SELECT generate_series(1, 500)", name, name));
        call("add", compose("'{}', statement => $$INSERT INTO log (stream) SELECT '{}' FROM batch$$, batch_rows => 40",
                            name, name));
    }
    start(R"(' C:130; "B b" ; public.a:70;c:15', 3)");
    BOOST_TEST(wait().ok());
    BOOST_TEST(db.text(R"(
        SELECT string_agg(stream || ':' || rows, ';' ORDER BY first) FROM (
            SELECT stream, min(n) first, count(*) rows
            FROM (SELECT *, n - rank() OVER (PARTITION BY stream ORDER BY n) run FROM log WHERE n <= 715) runs
            GROUP BY stream, run) counts)") == R"(c:130;"B b":500;a:70;c:15)");
    BOOST_TEST(
        db.boolean("SELECT max(n) FILTER (WHERE stream = 'a') > min(n) FILTER (WHERE stream = 'c') AND "
                   "max(n) FILTER (WHERE stream = 'c') > min(n) FILTER (WHERE stream = 'a') FROM log WHERE n > 715"));
    BOOST_TEST(count_rows(db, "log") == 1500);
}

BOOST_AUTO_TEST_CASE(auto_puts_referenced_tables_first_and_then_the_smaller) {
    create_tables(5000);
    db.exec(R"(
        CREATE TABLE old_child (id int PRIMARY KEY); INSERT INTO old_child VALUES (5000);
        CREATE TABLE old_other (id int PRIMARY KEY); INSERT INTO old_other SELECT generate_series(1, 1000);
        ALTER TABLE t ADD UNIQUE (id);
        CREATE TABLE child (id int REFERENCES t (id)) PARTITION BY LIST (id);
        CREATE TABLE rest PARTITION OF child DEFAULT;
        CREATE TABLE other (id int);
        SELECT braid.backfill_create('j'), braid.backfill_add('j', 'old_child', 'child'),
               braid.backfill_add('j', 's', statement => 'INSERT INTO t SELECT v, id FROM batch', batch_rows => 500),
               braid.backfill_add('j', 'old_other', 'other'), braid.backfill_pause('j', 's'))");
    start("'auto', 2");
    wait_for("waiting_on = 'stream public.s'");
    BOOST_TEST(progress("state", "old_other") == "done");
    BOOST_TEST(progress("(state, rows_done)", "old_child") == "(waiting,0)");
    call("resume");
    finish_copy();
    BOOST_TEST(count_rows(db, "child") == 1);
}

// A busy machine can only make a job slower, so this checks the limit and leaves the accuracy to the simulation.
BOOST_AUTO_TEST_CASE(rate_limits_all_workers_together_and_changes_while_they_run) {
    create_copy_job(20'000, 1000);
    for (const std::string scope : {"", "'s', "}) {
        const std::int64_t before = count_rows(db, "t");
        const auto began = std::chrono::steady_clock::now();
        set(scope + "rows_per_second => 1000");
        if (scope.empty()) start("workers => 4");
        wait_for(compose("rows_done >= {} AND rows_per_second > 0 AND eta > '1s'", before + 1000));
        set(scope + "rows_per_second => 0");
        const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - began;
        wait_until("the workers exit", [&] { return count_rows(db, backfill_workers) == 0; });
        BOOST_TEST(count_rows(db, "t") - before <= 1000 * (elapsed.count() + 0.2));
        BOOST_TEST(progress("state") == "paused");
        set("'s', rows_per_second => 0");
        set("rows_per_second => -1");
    }
    set("'s', rows_per_second => -1");
    finish_copy();
}

BOOST_AUTO_TEST_CASE(error_stops_its_stream_at_the_row_until_it_is_fixed) {
    create_copy_job(1000, 100);
    db.exec("ALTER TABLE t ADD CONSTRAINT picky CHECK (id <> 450)");
    start("workers => 1");
    const Outcome failure = wait();
    BOOST_TEST(failure.sqlstate == "23514");
    BOOST_TEST(contains(failure.message, "[key (450)]"), failure.message);
    wait_until("the workers exit", [&] { return count_rows(db, backfill_workers) == 0; });
    BOOST_TEST(progress("(state, position)") == R"row((failed,"(449)"))row");
    db.exec("ALTER TABLE t DROP CONSTRAINT picky");
    call("resume");
    finish_copy();
}

BOOST_AUTO_TEST_CASE(dropped_or_altered_table_is_a_clear_failure) {
    for (const auto& [change, message] : std::vector<std::pair<std::string, std::string>>{
             {"DROP TABLE s", "source table public.s was dropped"},
             {"DROP TABLE t", "the target table of public.s was dropped"},
             {"ALTER TABLE s ALTER id TYPE text", "the key of source table public.s was altered"},
             {"ALTER TABLE s DROP CONSTRAINT s_pkey", "the key of source table public.s was altered"},
             {"ALTER TABLE s ADD extra int", R"(column "extra" of public.s does not exist in public.t)"}}) {
        create_copy_job(100, 10);
        db.exec("SELECT braid.backfill_start('j');" + change);
        const Outcome failure = wait();
        BOOST_TEST(contains(failure.message, message), failure.message);
        db.exec("SELECT braid.backfill_drop('j'); DROP TABLE IF EXISTS s, t");
    }
}

BOOST_AUTO_TEST_CASE(key_may_be_widened_but_not_given_another_meaning) {
    for (const auto& [from, to] :
         {std::pair{"int", "bigint"}, {"timestamp", "timestamptz"}, {"text", "text COLLATE \"POSIX\""}}) {
        db.exec(compose("CREATE TABLE s (id {} PRIMARY KEY); INSERT INTO s VALUES ('20260101')", from));
        call("create");
        call("add", "'s', statement => 'TABLE batch'");
        db.exec(compose("SELECT braid.backfill_start('j'); ALTER TABLE s ALTER id TYPE {}", to));
        BOOST_TEST(wait().sqlstate == (contains(from, "int") ? "" : "55000"), from);
        db.exec("SELECT braid.backfill_drop('j'); DROP TABLE s");
    }
}

BOOST_AUTO_TEST_CASE(defaults_of_the_owner_cannot_stall_it_in_silence) {
    create_copy_job(100, 10);
    db.exec("ALTER DATABASE test SET default_transaction_read_only = on");
    db.exec("ALTER DATABASE test SET default_transaction_isolation = serializable");
    start();
    BOOST_TEST(wait().sqlstate == "25006");
    wait_until("the workers exit", [&] { return count_rows(db, backfill_workers) == 0; });
    db.exec("ALTER DATABASE test RESET default_transaction_read_only");
    call("resume");
    finish_copy();
}

BOOST_AUTO_TEST_CASE(call_from_an_old_snapshot_still_wakes_the_job) {
    create_copy_job(100, 10);
    set("'s', rows_per_second => 0");
    call("pause");
    start();
    Connection old = connect();
    old.exec("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT");
    db.exec("UPDATE braid.backfill_jobs SET paused = false");
    old.exec("SELECT braid.backfill_set('j', 's', rows_per_second => -1); COMMIT");
    wait_for("state = 'done'");
    finish_copy();
}

BOOST_AUTO_TEST_CASE(job_that_a_snapshot_cannot_see_is_not_dropped_in_silence) {
    Connection old = connect();
    old.exec("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT");
    call("create");
    BOOST_TEST(old.try_exec("SELECT braid.backfill_drop('j')").sqlstate == "40001");
}

BOOST_AUTO_TEST_CASE(it_gives_way_to_a_lock_and_the_wait_can_be_cancelled) {
    create_copy_job(1000, 100);
    for (const std::string table : {"s", "t"}) {
        Connection application = connect();
        call("pause");
        if (table == "s") start();
        application.exec("BEGIN; LOCK " + table);
        call("resume");
        wait_for("waiting_on = 'lock'");
        db.take_notices();
        db.send("CALL braid.backfill_wait('j')");
        wait_until("it reports",
                   [&] { return db.busy() && contains(join(db.take_notices()), "0 of about 1000 rows"); });
        db.cancel();
        BOOST_TEST(db.wait().sqlstate == "57014");
        call("pause");
        wait_until("the workers exit", [&] { return count_rows(db, backfill_workers) == 0; });
    }
    call("resume");
    finish_copy();
}

BOOST_AUTO_TEST_CASE(deadlock_is_retried) {
    create_tables(1000);
    db.exec(R"(
        CREATE SEQUENCE tries;
        CREATE FUNCTION collide() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF nextval('tries') % 3 = 0 THEN RAISE deadlock_detected; END IF;
            RETURN NULL;
        END $$;
        CREATE TRIGGER collide AFTER INSERT ON t EXECUTE FUNCTION collide();
        SELECT braid.backfill_create('j'), braid.backfill_add('j', 's', 't', batch_rows => 100))");
    start();
    finish_copy();
    BOOST_TEST(db.integer("SELECT last_value FROM tries") == 14);
}

BOOST_AUTO_TEST_SUITE_END()
