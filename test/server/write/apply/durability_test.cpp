// What workers wrote survives a crash and reaches standbys, under every wal_level.
#include "fixtures/checks.hpp"
#include "fixtures/explained_insert.hpp"
#include "fixtures/fixture.hpp"
#include "fixtures/held_loads.hpp"
#include "fixtures/pause.hpp"
#include "fixtures/tables.hpp"

namespace {

constexpr int rows = 6000;

Settings with_wal_level(const std::string& level) {
    // The WAL writer would otherwise hide a commit that did not flush.
    Settings settings{{"wal_level", level}, {"wal_writer_delay", "10s"}};
    if (level == "minimal") settings.insert({{"max_wal_senders", "0"}, {"wal_skip_threshold", "0"}});
    return settings;
}

void create_target_with_every_index(Connection& db) {
    create_target(db);
    for (const IndexKind& kind : index_kinds()) db.exec(kind.create_on("t"));
}

void load_in_two_halves(Connection& db) {
    load_in_parallel(db, "INSERT INTO t SELECT * FROM s WHERE id % 8 < 4", rows / 2);
    load_in_parallel(db, "INSERT INTO t SELECT * FROM s WHERE id % 8 >= 4", rows / 2);
}

// How pg_waldump names the files of t's leaves, their TOAST tables and the indexes of both.
std::vector<std::string> files_of_target(Connection& db) {
    return db.column(R"(
        WITH heaps AS (SELECT unnest(ARRAY[oid, reltoastrelid]) AS oid FROM pg_class
                       WHERE oid IN (SELECT relid FROM pg_partition_tree('t') WHERE isleaf))
        SELECT format('/%s/%s ', d.oid, pg_relation_filenode(r.oid))
        FROM (TABLE heaps UNION SELECT indexrelid FROM pg_index WHERE indrelid IN (TABLE heaps)) r, pg_database d
        WHERE datname = current_database())");
}

std::string dump_wal_since(Server& server, const std::string& start) {
    return support::run({"pg_waldump", "--path", server.cluster->data_directory() / "pg_wal", "--start", start, "--end",
                         server.db.text("SELECT pg_current_wal_flush_lsn()")});
}

}  // namespace

BOOST_AUTO_TEST_SUITE(durability)

BOOST_AUTO_TEST_CASE(committed_loads_survive_a_crash_under_every_wal_level) {
    for (const char* level : {"minimal", "replica", "logical"}) {
        BOOST_TEST_CONTEXT("wal_level " << level) {
            Server server(with_wal_level(level));
            create_target_with_every_index(server.db);
            create_source(server.db, rows, "id % 4", toasted_every(25));
            server.db.exec("SET braid.write_routing = round_robin; CHECKPOINT");
            load_in_two_halves(server.db);
            server.crash_and_recover();
            check_holds(server.db, "t", "s");
        }
    }
}

BOOST_AUTO_TEST_CASE(crash_during_a_load_leaves_no_row) {
    Server server(with_wal_level("replica"));
    create_target(server.db);
    create_source(server.db, rows, "id % 4", toasted_every(25));
    Gate gate(server, rows - 100);
    LoadWatcher watcher(server, server.db);
    server.db.send("INSERT INTO t SELECT * FROM s WHERE " + gate.condition());
    watcher.wait_until_stalled_with_workers();
    watcher.observer.exec("CHECKPOINT");

    server.crash_and_recover();
    BOOST_TEST(count_rows(server.db, "t") == 0);
    load_in_two_halves(server.db);
    check_holds(server.db, "t", "s");
}

BOOST_AUTO_TEST_CASE(crash_undoes_an_unforced_load_unless_it_has_committed) {
    // Under the first, a reload skips WAL.
    for (const char* level : {"minimal", "replica"}) {
        Server server(with_wal_level(level));
        create_source(server.db, HeldLoad::rows);
        for (const LoadKind& kind : load_kinds()) {
            BOOST_TEST_CONTEXT(kind.name << " under wal_level " << level) {
                HeldLoad load(server, kind);
                load.checkpoint();
                server.crash_and_recover();
                load.check_table_is_as_before();

                load.check_load_now_succeeds();
                const std::string committed = checksum(server.db, "t");
                server.crash_and_recover();
                BOOST_TEST(checksum(server.db, "t") == committed);
                check_integrity(server.db, "t");
            }
        }
    }
}

// If one process logged a block that another then changed unlogged, recovery would overwrite committed rows.
BOOST_AUTO_TEST_CASE(no_process_logs_files_that_skip_wal) {
    Server server(with_wal_level("minimal"));
    Connection& db = server.db;
    create_source(db, rows, "id % 4", toasted_every(25));
    for (const bool created : {true, false}) {
        BOOST_TEST_CONTEXT((created ? "created" : "truncated") << " in the transaction") {
            db.exec("SET braid.write_routing = round_robin; BEGIN");
            if (created)
                create_target_with_every_index(db);
            else
                db.exec("TRUNCATE t");
            const std::string start = db.text("SELECT pg_current_wal_insert_lsn()");
            load_in_two_halves(db);
            db.exec("COMMIT");

            const std::string wal = dump_wal_since(server, start);
            BOOST_TEST(contains(wal, "COMMIT"));
            for (const std::string& file : files_of_target(db))
                BOOST_TEST(!contains(wal, file), "WAL was written for " << file);
            server.crash_and_recover();
            check_holds(db, "t", "s");
        }
    }
}

// The rows change leaves, so the worker reads one of the TOAST tables before it writes to it.
BOOST_AUTO_TEST_CASE(a_toast_table_that_is_read_first_still_skips_wal) {
    Server server(with_wal_level("minimal"));
    Connection& db = server.db;
    create_source(db, 200, "id % 2", toasted_every(1));
    db.exec("SET braid.max_writers = 2; SET max_parallel_workers_per_gather = 0; BEGIN");
    create_target(db);
    load_in_parallel(db, "INSERT INTO t SELECT * FROM s", 200);
    load_in_parallel(db, "INSERT INTO t SELECT id, 1 - k, v FROM t", 200);
    db.exec("COMMIT");
    server.crash_and_recover();
    check_holds(db, "t", "(TABLE s UNION ALL SELECT id, 1 - k, v FROM s)");
}

BOOST_AUTO_TEST_CASE(a_gist_index_that_skips_wal_takes_one_writer_at_a_time) {
    Server server(with_wal_level("minimal"));
    const std::string narrowings = "braid.write_blockers('t') WHERE reason LIKE '%without WAL%one writer at a time'";
    server.db.exec("BEGIN; CREATE TABLE t (id bigint);" + index_kind("gist").create_on("t"));
    // A leaf that takes several writers gains more of them when its queue backs up.
    const auto owners_gained = [&] {
        const ExplainedInsert load(server.db, "INSERT INTO t SELECT generate_series(1, 30000)");
        check_workers_wrote(server.db, 30'000);
        return load.integer("Rebalances");
    };
    BOOST_TEST(count_rows(server.db, narrowings) == 1);
    BOOST_TEST(owners_gained() == 0);
    server.db.exec("COMMIT");
    BOOST_TEST(count_rows(server.db, narrowings) == 0);
    BOOST_TEST(owners_gained() > 0);
    check_integrity(server.db, "t");
}

BOOST_AUTO_TEST_CASE(standby_replays_loads_and_hides_rolled_back_ones) {
    Server primary(Settings{{"wal_level", "replica"}});
    Connection& db = primary.db;
    create_target_with_every_index(db);
    create_source(db, rows, "id % 4", toasted_every(25));
    const auto standby = primary.cluster->make_standby();

    db.exec("SET braid.write_routing = round_robin; BEGIN; SAVEPOINT undone");
    load_in_two_halves(db);
    db.exec("ROLLBACK TO undone");
    load_in_two_halves(db);
    db.exec("COMMIT");

    Connection replica = standby->connect(Server::database);
    const std::string end = db.text("SELECT pg_current_wal_flush_lsn()");
    wait_until("the standby has caught up",
               [&] { return replica.boolean(compose("SELECT pg_last_wal_replay_lsn() >= '{}'", end)); });
    check_holds(replica, "t", "s");

    replica.exec("SET braid.force = on");
    BOOST_TEST(replica.try_exec("INSERT INTO t SELECT * FROM s").sqlstate == "25006");
}

// A leader that believes it wrote no WAL would commit without waiting.
BOOST_AUTO_TEST_CASE(commit_of_a_load_written_by_workers_waits_for_the_synchronous_standby) {
    Server server(Settings{{"synchronous_standby_names", "walreceiver"}, {"synchronous_commit", "local"}});
    Connection& db = server.db;
    create_target(db);
    create_source(db, rows);
    // A first load sets the hint bits for which the leader would otherwise log pages of its own.
    load_in_parallel(db, "INSERT INTO t SELECT -id, k, v FROM s", rows);

    db.exec("SET synchronous_commit = on");
    db.send("INSERT INTO t SELECT * FROM s");
    Connection observer = server.connect();
    wait_until("the commit waits or returns", [&] {
        return !db.busy() || count_rows(observer, "pg_stat_activity WHERE wait_event = 'SyncRep'") == 1;
    });
    BOOST_TEST_REQUIRE(db.busy(), "the commit did not wait for a standby");

    const auto standby = server.cluster->make_standby();
    BOOST_TEST(db.wait().ok());
    check_workers_wrote(db, rows);
    BOOST_TEST(db.integer("SELECT worker_rows FROM braid.last_write()") == rows);
}

// The pivot of three serializable transactions fails after it has made a page, and before it has logged a row there.
BOOST_AUTO_TEST_CASE(load_after_a_page_that_was_never_logged_survives_a_crash) {
    Server server(Settings{{"full_page_writes", "off"}, {"autovacuum", "off"}});
    create_source(server.db, rows);
    server.db.exec("CREATE TABLE t (LIKE s); CREATE TABLE a AS SELECT 1 AS n; CHECKPOINT");
    const std::string begin = "BEGIN ISOLATION LEVEL SERIALIZABLE;";
    Connection pivot = server.connect();
    Connection other = server.connect();
    pivot.exec(begin + "TABLE a");
    other.exec(begin + "UPDATE a SET n = 2; COMMIT");
    other.exec(begin + "TABLE t");
    BOOST_TEST(pivot.try_exec("INSERT INTO t VALUES (0)").sqlstate == "40001");
    BOOST_TEST(other.integer("SELECT pg_relation_size('t')") > 0);
    other.exec("ROLLBACK");

    load_in_parallel(server.db, "INSERT INTO t TABLE s", rows);
    server.crash_and_recover();
    check_holds(server.db, "t", "s");
}

BOOST_AUTO_TEST_SUITE_END()
