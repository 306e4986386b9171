// Backfills through crashes, promotions and dumps, and beside standbys, slots and archives that fall behind.
#include "fixtures/backfills.hpp"

#include <random>

namespace {

struct OwnCluster : Backfilling<UnsharedServer> {
    void restart(const Settings& changes) {
        cluster->restart(changes);
        db = connect();
    }

    void wait_until_held_by(const std::string& reason) {
        wait_for(compose("state = 'waiting' AND waiting_on ^@ '{}'", reason));
        wait_until("the workers hold nothing", [&] {
            return db.boolean(compose(R"(
                SELECT bool_and(xact_start IS NULL AND backend_xmin IS NULL AND pid NOT IN (SELECT pid FROM pg_locks))
                       IS TRUE FROM {})",
                                      backfill_workers));
        });
    }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(backfill_cluster, OwnCluster)

BOOST_AUTO_TEST_CASE(crashes_and_terminations_neither_repeat_nor_skip_a_row) {
    create_copy_job(60'000, 150);
    set("rows_per_second => 20000");
    start("workers => 4");
    std::mt19937 random(1);
    for (int round = 1; round <= 6; ++round) {
        wait_for(compose("rows_done >= {}", round == 6 ? 60'000 : round * 9000 + random() % 5000));
        if (round == 3) {
            db.exec("SELECT pg_terminate_backend(pid) FROM " + backfill_workers);
        } else {
            crash_and_recover();
        }
        BOOST_TEST(db.boolean("SELECT rows_done = (SELECT count(*) FROM t) FROM braid.backfill_progress"));
    }
    finish_copy();
}

BOOST_AUTO_TEST_CASE(promoted_standby_goes_on_with_the_order_the_rate_and_the_pause) {
    create_copy_job(3000, 100);
    db.exec(R"(CREATE TABLE later (LIKE s INCLUDING ALL); INSERT INTO later VALUES (0);
               CREATE TABLE later_copy (LIKE s); SELECT braid.backfill_add('j', 'later', 'later_copy');
               SELECT braid.backfill_create('idle'), braid.backfill_add('idle', 'later', 't'),
                      braid.backfill_pause('idle'), braid.backfill_start('idle'))");
    set("'s', rows_per_second => 20");
    start("'s;later', 2");
    wait_for("rows_done > 0");
    const auto standby = cluster->make_standby();
    cluster->stop_immediately();
    db = standby->connect(database);
    BOOST_TEST(progress("waiting_on") == "the primary");
    BOOST_REQUIRE(db.boolean("SELECT pg_promote()"));
    const std::int64_t before = count_rows(db, "t");  // only now has all the WAL been replayed
    wait_for(compose("rows_done > {}", before));
    BOOST_TEST(join(db.column("SELECT state FROM braid.backfill_progress ORDER BY job, source")) ==
               "paused, running, waiting");
    set("'s', rows_per_second => -1");
    finish_copy();
    BOOST_TEST(count_rows(db, "later_copy") == 1);
}

BOOST_AUTO_TEST_CASE(lagging_standby_holds_it_until_it_catches_up_or_vanishes) {
    create_copy_job(100'000, 500);
    const auto standby = cluster->make_standby();
    Connection reader = standby->connect(database);
    wait_until("it streams", [&] { return count_rows(db, "pg_stat_replication WHERE replay_lsn IS NOT NULL") == 1; });
    reader.exec("SELECT pg_wal_replay_pause()");
    set("max_replica_lag => '200ms', rows_per_second => 1000");
    start();
    wait_until_held_by("replica lag");
    const std::int64_t held_at = count_rows(db, "t");
    reader.exec("SELECT pg_wal_replay_resume()");
    wait_for(compose("rows_done > {}", held_at + 300));
    reader.exec("SELECT pg_wal_replay_pause()");
    wait_until_held_by("replica lag");
    standby->stop_immediately();
    set("rows_per_second => -1");
    finish_copy();
}

BOOST_AUTO_TEST_CASE(stalled_slot_and_archive_backlog_hold_it) {
    restart({{"archive_mode", "on"}, {"archive_command", "sleep 600"}});
    create_copy_job(50'000, 1000);
    db.exec("SELECT pg_create_physical_replication_slot('stalled', true), pg_switch_wal()");
    set("max_slot_wal => '1kB', max_archive_backlog => 0");
    start();
    wait_until_held_by("slot WAL: stalled");
    db.exec("SELECT pg_drop_replication_slot('stalled')");
    wait_until_held_by("archive backlog");
    BOOST_TEST(count_rows(db, "t") == 0);
    set("max_archive_backlog => -1");
    finish_copy();
}

BOOST_AUTO_TEST_CASE(job_waits_for_a_worker_slot_and_says_so) {
    restart({{"max_worker_processes", "2"}, {"max_logical_replication_workers", "0"}});
    create_copy_job(1000, 100);
    db.exec(R"(CREATE TABLE other (LIKE s INCLUDING ALL); INSERT INTO other TABLE s; CREATE TABLE sink (LIKE s);
               SELECT braid.backfill_create('hog'), braid.backfill_add('hog', 'other', 'sink', rows_per_second => 1),
                      braid.backfill_start('hog'))");
    wait_for("rows_done > 0");
    start();
    BOOST_TEST(progress("(state, waiting_on)") == R"((waiting,"worker slot"))");
    db.exec("SELECT braid.backfill_pause('hog')");
    wait_for("job = 'j' AND state = 'done'");
    finish_copy();
}

BOOST_AUTO_TEST_CASE(jobs_share_the_workers_and_take_turns) {
    restart({{"braid.max_backfill_workers", "2"}});
    create_tables(100'000);
    const auto start_job = [&](const std::string& name) {
        db.exec(compose(R"(SELECT braid.backfill_create('{}'), braid.backfill_add('{}', 's', batch_rows => 1,
                                  statement => 'SELECT pg_sleep(0.02) FROM batch'),
                                      braid.backfill_start('{}', workers => 8))",
                        name, name, name));
    };
    const auto wait_for_workers = [&](const std::string& counts) {
        wait_until(counts, [&] {
            const auto workers = db.column("SELECT workers FROM braid.backfill_progress ORDER BY job");
            BOOST_REQUIRE(db.integer("SELECT sum(workers) FROM braid.backfill_progress") <= 2);
            return join(workers) == counts;
        });
    };
    start_job("a");
    wait_for_workers("2");
    start_job("b");
    wait_for_workers("1, 1");
    start_job("c");
    wait_for("job = 'c' AND rows_done > 0");
    db.exec("SELECT braid.backfill_drop('a'), braid.backfill_drop('b')");
    wait_for_workers("2");
    Connection holder = connect();
    holder.exec("BEGIN; SELECT braid.backfill_set('c', batch_rows => 2)");
    start_job("d");
    wait_for("job = 'd' AND rows_done > 0");
}

BOOST_AUTO_TEST_CASE(endless_batches_do_not_keep_another_job_waiting) {
    restart({{"braid.max_backfill_workers", "2"}});
    create_copy_job(100, 10);
    db.exec(
        R"(SELECT braid.backfill_create('hog'), braid.backfill_add('hog', 's', batch_rows => 1, statement => 'SELECT pg_sleep(600) FROM batch'),
                      braid.backfill_start('hog', workers => 64))");
    wait_for("workers = 2");
    start();
    BOOST_TEST(wait().ok());
    BOOST_TEST(db.text("SELECT state FROM braid.backfill_progress WHERE job = 'hog'") == "running");
}

BOOST_AUTO_TEST_CASE(it_runs_without_preloading) {
    restart({{"shared_preload_libraries", ""}});
    db.exec(R"(CREATE TABLE s (id int PRIMARY KEY, v text); INSERT INTO s SELECT generate_series(1, 5000);
               CREATE TABLE t (LIKE s); SELECT braid.backfill_create('j'), braid.backfill_add('j', 's', 't'))");
    start();
    finish_copy();
}

BOOST_AUTO_TEST_CASE(dump_brings_a_job_back_paused_at_its_checkpoint) {
    db.exec("CREATE ROLE etl LOGIN; GRANT CREATE ON SCHEMA public TO etl; SELECT braid.backfill_create('not_etl')");
    db = connect("etl");
    create_copy_job(1000, 100);
    db.exec("ALTER TABLE t ADD CONSTRAINT picky CHECK (id <> 450)");
    start("'s:700', 2");
    BOOST_TEST(wait().sqlstate == "23514");
    wait_until("the workers exit", [&] { return count_rows(db, backfill_workers) == 0; });

    const std::string file = (cluster->data_directory().parent_path() / "dump").string();
    for (const std::string dumper : {"postgres", "etl"}) {
        support::run({"pg_dump", "--format=custom", "--file", file, cluster->conninfo(database, dumper)});
        connect().exec("CREATE DATABASE by_" + dumper);
        support::run(
            {"pg_restore", "--exit-on-error", "--jobs=2", "--dbname", cluster->conninfo("by_" + dumper), file});
        db = cluster->connect("by_" + dumper);
        BOOST_TEST(count_rows(db, "braid.backfill_jobs") == (dumper == "etl" ? 1 : 2));
        BOOST_TEST(progress("(owner, position, error_code)") == R"row((etl,"(449)",23514))row");
        db.exec("ALTER TABLE t DROP CONSTRAINT picky");
        call("resume", "'s'");
        BOOST_TEST(progress("state") == "paused");
        call("resume");
        finish_copy();
    }
}

BOOST_AUTO_TEST_CASE(subscriber_to_all_tables_gets_the_rows_but_not_the_job) {
    restart({{"wal_level", "logical"}});
    create_copy_job(3000, 1000);
    db.exec("CREATE PUBLICATION everything FOR ALL TABLES");
    Server subscriber(Settings{{"wal_retrieve_retry_interval", "50ms"}});
    subscriber.db.exec("CREATE TABLE s (id bigint PRIMARY KEY, v text); CREATE TABLE t (LIKE s)");
    subscriber.db.exec(
        compose("CREATE SUBSCRIPTION mirror CONNECTION $${}$$ PUBLICATION everything", cluster->conninfo(database)));
    start();
    finish_copy();
    wait_until("the subscriber has it all", [&] {
        return count_rows(subscriber.db, "t") == 3000 &&
               count_rows(subscriber.db, "pg_subscription_rel WHERE srsubstate NOT IN ('s', 'r')") == 0;
    });
    BOOST_TEST(count_rows(subscriber.db, "braid.backfill_jobs") == 0);
}

BOOST_AUTO_TEST_SUITE_END()
