// A job that says `done` has done what its caller meant.
#include "fixtures/backfills.hpp"

namespace {

struct Interrupted : Backfilling<> {
    void create_partitioned(const std::string& name, const std::string& key) {
        db.exec(compose(R"(CREATE TABLE {} (id int {}, v text) PARTITION BY RANGE (id);
                           CREATE TABLE {}1 PARTITION OF {} FOR VALUES FROM (MINVALUE) TO (200);
                           CREATE TABLE {}2 PARTITION OF {} FOR VALUES FROM (200) TO (900);
                           CREATE TABLE {}3 PARTITION OF {} DEFAULT)",
                        name, key, name, name, name, name, name, name));
    }

    // Makes the change when 400 of 1,000 rows are done, and lets the job go on.
    Outcome finish_after(const std::string& change, const std::string& action = "'t'", bool is_partitioned = true) {
        stop_forcing(db);
        db.exec("SELECT braid.backfill_drop(name) FROM braid.backfill_jobs; DROP TABLE IF EXISTS s, t, s3, t1, gate");
        if (is_partitioned) create_partitioned("s", "PRIMARY KEY");
        if (!is_partitioned) db.exec("CREATE TABLE s (id int PRIMARY KEY, v text)");
        create_partitioned("t", "");
        db.exec(R"(INSERT INTO s SELECT g, md5(g::text) FROM generate_series(1, 1000) g; ANALYZE s;
                   CREATE TABLE gate (id int PRIMARY KEY); INSERT INTO gate VALUES (1))");
        call("create");
        call("add", "'s', " + action + ", batch_rows => 100");
        call("add", "'gate', statement => 'TABLE batch', rows_per_second => 0");
        start("'s:400;gate'");
        wait_for("rows_done = 400");
        db.exec(change);
        set("'gate', rows_per_second => -1");
        return wait();
    }

    void check_fails(const Outcome& outcome, const std::string& cause) {
        BOOST_TEST(outcome.sqlstate == "55000");
        BOOST_TEST(contains(outcome.message, cause), outcome.message);
        BOOST_TEST(progress("(state, rows_done, rows_estimated)") == "(failed,400,1000)");
    }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(backfill_results, Interrupted)

BOOST_AUTO_TEST_CASE(job_runs_under_its_callers_settings) {
    db.exec(R"(
        CREATE ROLE tenant LOGIN; GRANT CREATE
            ON SCHEMA public TO tenant; ALTER ROLE tenant SET TimeZone = 'Asia/Tokyo';
        ALTER ROLE tenant SET session_preload_libraries = auto_explain; SET ROLE tenant;
        CREATE TABLE s (id int PRIMARY KEY, tenant text, at timestamp, day text);
        INSERT INTO s VALUES (1, 'a=b', '2024-06-01 12:00', '01/02/2024'), (2, 'other', NULL, NULL);
        ALTER TABLE s ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
        CREATE POLICY own ON s USING (tenant = current_setting('app.tenant', true));
        CREATE TABLE t (at timestamptz, day date, fixed text, library text);
        SET app.tenant = 'a=b'; SET DateStyle = 'ISO, DMY'; SET statement_timeout = '1h'; SET application_name = mine;
        SET default_transaction_read_only = on; SET max_parallel_workers_per_gather = 7)");
    db.exec(R"(BEGIN READ WRITE; SELECT braid.backfill_create('j'), braid.backfill_add('j', 's', statement => $$
        INSERT INTO t SELECT at, day::date, current_setting('statement_timeout') || current_setting('max_parallel_workers_per_gather'),
                             current_setting('auto_explain.log_analyze', true) FROM batch$$),
                                 braid.backfill_start('j'); COMMIT)");
    BOOST_TEST(wait().ok());
    BOOST_TEST(checksum(db, "t") == checksum(db, "(SELECT at::timestamptz, day::date, '00', 'off' FROM s)"));
    db.exec("RESET ALL; RESET ROLE");
    db.exec("SELECT braid.backfill_drop('j'); DROP OWNED BY tenant; DROP ROLE tenant");
}

BOOST_AUTO_TEST_CASE(edited_dump_sets_no_more_than_any_user_may) {
    create_copy_job(10, 10);
    db.exec("CREATE ROLE editor LOGIN IN ROLE pg_read_all_data");
    db.exec(R"(INSERT INTO braid.backfill_dump
               SELECT jsonb_set(job || '{"name": "edited", "owner": "editor"}', '{streams, 0, settings}',
                   '["session_replication_role=replica"]')
               FROM braid.backfill_export())");
    BOOST_TEST(contains(db.try_exec("SELECT braid.backfill_start('edited')").message, "permission denied to set"));
    db.exec("DROP ROLE editor");
}

BOOST_AUTO_TEST_CASE(detached_partition_fails_the_stream_until_it_is_back_or_given_up) {
    check_fails(finish_after("ALTER TABLE s DETACH PARTITION s3"), "partition public.s3 was detached");
    db.exec("ALTER TABLE s ATTACH PARTITION s3 DEFAULT");
    call("resume");
    finish_copy();

    check_fails(finish_after("ALTER TABLE s DETACH PARTITION s3"), "was detached");
    call("skip");
    finish_copy();
    BOOST_TEST(contains(progress("warning"), "s3 was detached"));
    BOOST_TEST(progress("rows_estimated") == "1000");
}

BOOST_AUTO_TEST_CASE(rewritten_key_fails_the_stream) {
    for (const std::string type : {"int USING -id", "bigint USING id + 1", "bigint USING 1001 - id"}) {
        check_fails(finish_after("ALTER TABLE s ALTER id TYPE " + type, "'t'", false), "was rewritten");
    }
}

BOOST_AUTO_TEST_CASE(emptied_target_fails_the_stream_and_stays_failed) {
    for (const char* change : {"TRUNCATE t", "TRUNCATE t1", "ALTER TABLE t DETACH PARTITION t1"}) {
        check_fails(finish_after(change), "was truncated");
    }
    check_fails(finish_after("TRUNCATE t", "statement => 'INSERT INTO t TABLE batch'"), "was truncated");
    call("resume");
    check_fails(wait(), "was truncated");
}

BOOST_AUTO_TEST_CASE(maintenance_fails_nothing) {
    for (const char* change : {"VACUUM FULL s, t", "ALTER TABLE s ALTER id TYPE bigint", "REINDEX TABLE CONCURRENTLY s",
                               "ALTER TABLE t ALTER v TYPE varchar(40)"}) {
        BOOST_TEST(finish_after(change, "'t'", false).ok(), change);
        finish_copy();
    }
}

BOOST_AUTO_TEST_CASE(bad_rows_are_named_and_skipped_one_by_one) {
    create_copy_job(10'000, 10'000);
    db.exec("ALTER TABLE t ADD CHECK (id NOT IN (1, 4567, 4568, 10000))");
    BOOST_TEST(db.try_exec("SELECT braid.backfill_skip('j')").sqlstate == "55000");
    start();
    for (const int bad : {1, 4567, 4568, 10'000}) {
        BOOST_TEST(contains(wait().message, compose("[key ({})]", bad)));
        call("skip", "source => 's'");
    }
    BOOST_TEST(wait().ok());
    BOOST_TEST(progress("rows_done") == "9996");
    BOOST_TEST(contains(progress("warning"), "(1), (4567), (4568), (10000)"));
    BOOST_TEST(db.text("SELECT (missing, extra, different) FROM braid.backfill_verify('j')") == "(4,0,0)");
}

BOOST_AUTO_TEST_CASE(skip_keeps_the_good_rows_that_share_the_key) {
    create_tables(100);
    db.exec(R"(ALTER TABLE s ADD k int NOT NULL DEFAULT 0; UPDATE s SET k = id / 10; CREATE INDEX ON s (k);
               CREATE TABLE known AS SELECT id FROM s WHERE id <> 55; ALTER TABLE known ADD UNIQUE (id);
               ALTER TABLE t ADD k int, ADD FOREIGN KEY (id) REFERENCES known (id) INITIALLY DEFERRED;
               SELECT braid.backfill_create('j'), braid.backfill_add('j', 's', 't', key => 'k'))");
    start();
    BOOST_TEST(contains(wait().message, "[key (5)]"));
    call("skip");
    BOOST_TEST(wait().ok());
    BOOST_TEST(checksum(db, "(SELECT id FROM t)") == checksum(db, "known"));
}

BOOST_AUTO_TEST_CASE(failure_that_is_no_rows_cannot_be_skipped) {
    create_copy_job(100, 10);
    db.exec("SELECT braid.backfill_start('j'); ALTER TABLE t DROP v");
    BOOST_TEST(wait().sqlstate == "42703");
    BOOST_TEST(db.try_exec("SELECT braid.backfill_skip('j')").sqlstate == "55000");
}

BOOST_AUTO_TEST_CASE(sequence_and_trigger_are_warned_of_until_their_cures_have_run) {
    create_tables(100);
    db.exec(R"(ALTER TABLE t ALTER id SET NOT NULL, ALTER id ADD GENERATED ALWAYS AS IDENTITY;
               CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.v := now(); RETURN NEW; END $$;
               CREATE TRIGGER touch BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION touch())");
    db.take_notices();
    db.exec("SELECT braid.backfill_create('j'), braid.backfill_add('j', 's', 't')");
    const std::string notices = join(db.take_notices());
    BOOST_TEST((contains(notices, "BEFORE trigger touch") && contains(notices, "t_id_seq")), notices);
    db.exec(progress("substring(warning FROM 'ALTER TABLE[^;]*')"));
    start();
    finish_copy();
    db.exec(progress("substring(warning FROM 'SELECT setval[^;]*')"));
    BOOST_TEST(progress("warning IS NULL") == "t");
    BOOST_TEST(db.integer("INSERT INTO t DEFAULT VALUES RETURNING id") == 101);
}

BOOST_AUTO_TEST_CASE(job_of_a_dropped_role_fails_until_it_has_another_owner) {
    create_tables(100);
    db.exec(R"(CREATE ROLE leaver; CREATE ROLE heir LOGIN; GRANT ALL ON s, t TO PUBLIC; SET ROLE leaver)");
    db.take_notices();
    db.exec("SELECT braid.backfill_create('j'), braid.backfill_add('j', 's', 't', rows_per_second => 0)");
    BOOST_TEST(contains(join(db.take_notices()), "cannot connect"));
    BOOST_TEST(db.try_exec("SELECT braid.backfill_set('j', owner => 'heir')").sqlstate == "42501");
    db.exec("RESET ROLE; ALTER ROLE leaver LOGIN; SELECT braid.backfill_start('j'); DROP ROLE leaver");
    const Outcome failure = wait();
    BOOST_TEST((failure.sqlstate == "42704" && contains(failure.message, "owner was dropped")), failure.message);
    db.exec("ALTER TABLE t ADD who name DEFAULT current_user");
    set("owner => 'heir'");
    set("'s', rows_per_second => -1");
    finish_copy();
    BOOST_TEST(count_rows(db, "t WHERE who = 'heir'") == 100);
    db.exec("DROP ROLE heir");
}

// The application's one look for a deadlock comes after the batch has closed the cycle, and before its time limit.
BOOST_AUTO_TEST_CASE(application_is_not_the_victim_of_a_deadlock) {
    create_tables(2);
    db.exec(R"(ALTER DATABASE test SET lock_timeout = '1min'; ALTER DATABASE test SET deadlock_timeout = '1min';
               SELECT braid.backfill_create('j'), braid.backfill_add('j', 's', statement => $$
                   UPDATE s SET v = pg_advisory_xact_lock(s.id)::text FROM batch b WHERE b.id = s.id$$))");
    Connection application = connect();
    application.exec("BEGIN; SET LOCAL deadlock_timeout = '3s'; UPDATE s SET v = 'mine' WHERE id = 2");
    db.exec("SELECT pg_advisory_lock(2)");
    start();
    wait_until("the batch has row 1", [&] {
        return count_rows(db, "pg_locks WHERE locktype = 'advisory' AND objid = 2 AND objsubid = 1") == 2;
    });
    application.send("UPDATE s SET v = 'mine' WHERE id = 1");
    wait_until("it waits", [&] {
        return db.boolean(compose("SELECT pg_blocking_pids({}) <> '{}'", application.backend_pid(), "{}"));
    });
    db.exec("SELECT pg_advisory_unlock(2)");
    BOOST_TEST(application.wait().ok());
    application.exec("COMMIT");
    BOOST_TEST(wait().ok());
}

BOOST_AUTO_TEST_SUITE_END()
