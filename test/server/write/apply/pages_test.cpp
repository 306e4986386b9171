// Whole pages, written past the buffer pool into files that are new in the transaction.
#include <sys/resource.h>

#include <boost/test/unit_test.hpp>

#include "fixtures/checks.hpp"
#include "fixtures/pause.hpp"
#include "fixtures/tables.hpp"
#include "fixtures/text.hpp"
#include "fixtures/unforced.hpp"

namespace {

constexpr int rows = 6000;

// The leader writes too, as it does unless forced.
const char* const all_write = "RESET braid.force; SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;";

std::string last_bulk_write(Connection& db, const std::string& columns) {
    return result_text(db.exec(compose("SELECT {} FROM braid.recent_writes ORDER BY id DESC LIMIT 1", columns)));
}

void fill_in_parallel(Connection& db, const std::string& statement) {
    db.exec(statement);
    BOOST_TEST(last_bulk_write(db, "worker_rows > 0, fallback_reasons") == "t|{}", statement);
}

void limit_file_size() {
    const rlimit limit{20'000'000, 20'000'000};  // Room for a WAL segment, and not a whole number of pages.
    setrlimit(RLIMIT_FSIZE, &limit);
}

void wait_for_replay(Connection& primary, Connection& replica) {
    const std::string end = primary.text("SELECT pg_current_wal_flush_lsn()");
    wait_until("the standby has caught up",
               [&] { return replica.boolean(compose("SELECT pg_last_wal_replay_lsn() >= '{}'", end)); });
}

// Every way to a new file, with toasted values and a load that is rolled back in between.
void fill_new_files(Connection& db) {
    fill_in_parallel(db, "CREATE TABLE made WITH (fillfactor = 70) AS TABLE s");
    db.exec("CREATE MATERIALIZED VIEW refreshed AS TABLE s WITH NO DATA");
    fill_in_parallel(db, "REFRESH MATERIALIZED VIEW refreshed");

    db.exec("BEGIN; CREATE TABLE frozen (LIKE s INCLUDING ALL); COPY s TO PROGRAM 'cat >rows'");
    fill_in_parallel(db, "COPY frozen FROM 'rows' (FREEZE)");
    db.exec("COMMIT; BEGIN");
    create_target(db);
    fill_in_parallel(db, "INSERT INTO t SELECT * FROM s WHERE id % 3 = 0");
    db.exec("SAVEPOINT before");
    BOOST_TEST(db.try_exec("INSERT INTO t SELECT -id, k + 0 / (id - 5000), v FROM s").sqlstate == "22012");
    db.exec("ROLLBACK TO before");
    fill_in_parallel(db, "INSERT INTO t SELECT * FROM s WHERE id % 3 > 0");
    db.exec("COMMIT");
}

void check_new_files(Connection& db) {
    for (const char* table : {"made", "refreshed", "frozen", "t"}) {
        BOOST_TEST_CONTEXT(table) { check_holds(db, table, "s"); }
    }
    BOOST_TEST(count_rows(db, "verify_heapam('refreshed')") == 0);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(pages)

BOOST_AUTO_TEST_CASE(new_files_survive_a_crash_under_every_wal_level) {
    for (const Settings& settings :
         {Settings{{"wal_level", "minimal"}, {"max_wal_senders", "0"}},
          Settings{{"wal_level", "minimal"}, {"max_wal_senders", "0"}, {"wal_skip_threshold", "0"}},
          Settings{{"wal_consistency_checking", "all"}}, Settings{{"wal_level", "logical"}}}) {
        BOOST_TEST_CONTEXT(settings.rbegin()->first << " = " << settings.rbegin()->second) {
            Server server(settings);
            create_source(server.db, rows, "id % 4", toasted_every(25));
            fill_new_files(server.db);
            server.crash_and_recover();
            check_new_files(server.db);
            server.cluster->stop();
            BOOST_TEST(contains(support::run({"pg_checksums", server.cluster->data_directory()}), "Bad checksums:  0"));
        }
    }
}

BOOST_AUTO_TEST_CASE(standby_replays_the_same_bytes) {
    Server primary(Settings{{"wal_consistency_checking", "all"}});
    create_source(primary.db, rows, "id % 4", toasted_every(25));
    const auto standby = primary.cluster->make_standby();
    fill_new_files(primary.db);
    Connection replica = standby->connect(Server::database);
    wait_for_replay(primary.db, replica);
    check_new_files(replica);
}

BOOST_AUTO_TEST_CASE(failed_load_leaves_a_standby_no_page_that_the_primary_lacks) {
    Server primary({}, limit_file_size);
    const auto standby = primary.cluster->make_standby();
    create_source(primary.db, rows);
    primary.db.exec("BEGIN; CREATE TABLE t (LIKE s); SAVEPOINT empty");
    BOOST_TEST(!primary.db.try_exec("INSERT INTO t SELECT s.* FROM s, generate_series(1, 100)").ok());
    primary.db.exec("ROLLBACK TO empty; COMMIT");
    Connection replica = standby->connect(Server::database);
    wait_for_replay(primary.db, replica);
    BOOST_TEST(replica.integer("SELECT pg_relation_size('t')") <= primary.db.integer("SELECT pg_relation_size('t')"));
}

BOOST_FIXTURE_TEST_CASE(checkpoint_and_base_backup_in_mid_load_lose_nothing, UnsharedServer) {
    create_source(db, rows, "id % 4", toasted_every(25));
    Gate gate(*this, rows / 2);
    LoadWatcher watcher(*this, db);
    db.send("CREATE TABLE t AS SELECT * FROM s WHERE " + gate.condition());
    watcher.wait_until_stalled_with_workers();
    const auto standby = cluster->make_standby();
    gate.open();
    while (db.busy()) watcher.observer.exec("CHECKPOINT");
    BOOST_TEST(db.wait().tag == compose("SELECT {}", rows));

    Connection replica = standby->connect(database);
    wait_for_replay(db, replica);
    check_holds(replica, "t", "s");
    crash_and_recover();
    check_holds(db, "t", "s");
}

BOOST_FIXTURE_TEST_CASE(crash_in_mid_load_leaves_the_old_contents, UnsharedServer) {
    create_source(db, rows);
    Gate gate(*this, rows / 2);
    db.exec("CREATE TABLE t AS SELECT * FROM s WHERE id <= 10");
    LoadWatcher watcher(*this, db);
    db.send("TRUNCATE t; INSERT INTO t SELECT * FROM s WHERE " + gate.condition());
    watcher.wait_until_stalled_with_workers();
    crash_and_recover();
    check_holds(db, "t", "(SELECT * FROM s WHERE id <= 10)");
}

BOOST_AUTO_TEST_CASE(subscriber_ends_equal) {
    Server publisher(Settings{{"wal_level", "logical"}, {"logical_decoding_work_mem", "64kB"}});
    Server subscriber(Settings{{"wal_retrieve_retry_interval", "50ms"}});
    create_target(publisher.db);
    create_target(subscriber.db);
    create_source(publisher.db, 12'000, "id % 4", toasted_every(8));
    publisher.db.exec("CREATE PUBLICATION everything FOR TABLE t");
    subscriber.db.exec(compose(
        "CREATE SUBSCRIPTION follower CONNECTION $${}$$ PUBLICATION everything WITH (copy_data = off, streaming = on)",
        publisher.cluster->conninfo(Server::database)));
    fill_in_parallel(publisher.db, "TRUNCATE t; INSERT INTO t TABLE s");
    wait_until("the subscriber has the rows", [&] { return count_rows(subscriber.db, "t") > 0; });
    BOOST_TEST(checksum(subscriber.db, "t") == checksum(publisher.db, "s"));
}

BOOST_FIXTURE_TEST_CASE(frozen_pages_are_in_the_visibility_map_until_they_change, Server) {
    create_source(db, rows);
    db.exec("BEGIN; CREATE TABLE t (LIKE s, PRIMARY KEY (id)); COPY s TO PROGRAM 'cat >rows'");
    fill_in_parallel(db, "COPY t FROM 'rows' (FREEZE)");
    db.exec("ANALYZE t");
    BOOST_TEST(db.boolean("SELECT relallvisible = relpages FROM pg_class WHERE relname = 't'"));

    db.exec("SAVEPOINT frozen");
    fill_in_parallel(db, "INSERT INTO t SELECT -id, k, v FROM s");
    db.exec("ROLLBACK TO frozen; COMMIT; SET enable_seqscan = off");
    BOOST_TEST(count_rows(db, "t WHERE id < 0") == 0);
    check_holds(db, "t", "s");
}

BOOST_FIXTURE_TEST_CASE(same_transaction_sees_the_right_rows, Server) {
    create_source(db, rows);
    db.exec("BEGIN; CREATE TABLE t AS TABLE s; DECLARE before CURSOR FOR SELECT count(*) FROM t");
    fill_in_parallel(db, "INSERT INTO t SELECT a.* FROM t a JOIN t b USING (id)");
    db.exec("DELETE FROM t WHERE id % 2 = 0");
    fill_in_parallel(db, "INSERT INTO t SELECT * FROM s WHERE id % 2 = 0");
    BOOST_TEST(db.integer("FETCH before") == rows);
    db.exec("COMMIT");
    check_holds(db, "t", "(TABLE s UNION ALL SELECT * FROM s WHERE id % 2 = 1)");
}

// On 15 the leader extends a new TOAST table without a lock.
BOOST_FIXTURE_TEST_CASE(leader_and_workers_toast_into_a_new_table, Server) {
    create_source(db, 3000, "0", "(SELECT string_agg(md5(id || ':' || n), '') FROM generate_series(1, 250) n)");
    db.exec(all_write);
    bool all_wrote = false;
    for (int attempt = 0; attempt < 5; ++attempt) {
        db.exec("BEGIN; CREATE TABLE u (LIKE s); INSERT INTO u TABLE s");
        all_wrote = all_wrote || db.boolean("SELECT worker_rows BETWEEN 1 AND rows - 1 FROM braid.last_write()");
        check_holds(db, "u", "s");
        db.exec("ROLLBACK");
    }
    BOOST_TEST(all_wrote);
}

BOOST_FIXTURE_TEST_CASE(unforced_tables_are_as_large_as_stocks_and_pass_the_cache_by, Unforced) {
    db.exec(
        "CREATE TABLE on_stock AS TABLE s WITH NO DATA; SET braid.enable_write = off; INSERT INTO on_stock TABLE s");
    db.exec("RESET braid.enable_write; CREATE EXTENSION pg_buffercache");
    for (const char* setting :
         {"max_parallel_workers = 0", "max_parallel_workers_per_gather = 0", "braid.max_writers = 1",
          "braid.max_writers = 8", "parallel_leader_participation = off"}) {
        BOOST_TEST_CONTEXT(setting) {
            db.exec(compose("BEGIN; SET LOCAL {}; CREATE TABLE t AS TABLE s", setting));
            BOOST_TEST(count_rows(db, "pg_buffercache WHERE relfilenode = pg_relation_filenode('t')") <
                       db.integer("SELECT pg_relation_size('t') / 8192 / 4"));
            BOOST_TEST(db.real("SELECT pg_relation_size('t')::float8 / pg_relation_size('on_stock')") < 1.01);
            BOOST_TEST(db.integer("SELECT pg_stat_get_xact_tuples_inserted('t'::regclass)") == rows);
            check_holds(db, "t", "s");
            if (contains(setting, "leader")) BOOST_TEST(last_bulk_write(db, "worker_rows = rows") == "t");
            db.exec("ROLLBACK");
        }
    }
}

BOOST_FIXTURE_TEST_CASE(unforced_order_by_is_the_order_on_disk, Unforced) {
    db.exec("SET work_mem = '1MB'; CREATE TABLE t AS SELECT id FROM s ORDER BY v");
    BOOST_TEST(last_bulk_write(db, "fallback_reasons") == "{}");
    BOOST_TEST(db.text("SELECT md5(string_agg(id::text, ' ' ORDER BY ctid)) FROM t") ==
               db.text("SELECT md5(string_agg(id::text, ' ' ORDER BY v)) FROM s"));
}

BOOST_FIXTURE_TEST_CASE(file_in_a_tablespace_grows_past_a_gigabyte, Server) {
    db.exec("SET allow_in_place_tablespaces = on");
    db.exec("CREATE TABLESPACE elsewhere LOCATION ''");
    create_source(db, 135'000, "0", "''");
    fill_in_parallel(db,
                     "CREATE UNLOGGED TABLE t WITH (fillfactor = 10) TABLESPACE elsewhere AS "
                     "SELECT id, repeat('x', 500) FROM s");
    BOOST_TEST(db.integer("SELECT pg_relation_size('t') / 8192") == 135'000);
    BOOST_TEST(db.boolean("SELECT sum(id) = (SELECT sum(id) FROM s) FROM t"));
    db.exec("DROP TABLE t");
    db.exec("CHECKPOINT");
    db.exec("DROP TABLESPACE elsewhere");
}

BOOST_AUTO_TEST_CASE(file_that_cannot_grow_fails_the_load_and_takes_a_later_one) {
    Server server({}, limit_file_size);
    Connection& db = server.db;
    create_source(db, rows);
    db.exec("BEGIN; CREATE TABLE t AS TABLE s; SAVEPOINT small; TRUNCATE t");
    const Outcome outcome = db.try_exec("INSERT INTO t SELECT s.* FROM s, generate_series(1, 100)");
    BOOST_TEST(contains(outcome.message, "could not extend file"), outcome.message);
    db.exec("ROLLBACK TO small; COMMIT");
    check_holds(db, "t", "s");
    db.exec("TRUNCATE t; INSERT INTO t TABLE s");
    check_holds(db, "t", "s");
}

BOOST_AUTO_TEST_SUITE_END()
