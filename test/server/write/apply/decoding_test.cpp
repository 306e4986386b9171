// Logical decoding expects one process's WAL in a transaction. Interleaved writers must not confuse it.
#include "fixtures/changes.hpp"
#include "fixtures/checks.hpp"
#include "fixtures/fixture.hpp"
#include "fixtures/tables.hpp"

namespace {

constexpr int rows = 12'000;

// The decoder drops the TOAST chunks it has gathered at every finished row of any table. So the large values go to
// one leaf, while small ones go to a second, and to a third that has no TOAST table at all.
void create_mixed_target(Connection& db) {
    db.exec(
        "CREATE TABLE t (id bigint, k int, v text) PARTITION BY LIST (k);"
        "ALTER TABLE t ALTER v SET STORAGE PLAIN;"
        "CREATE TABLE no_toast PARTITION OF t DEFAULT;"
        "ALTER TABLE ONLY t ALTER v SET STORAGE EXTERNAL;"
        "CREATE TABLE large_values PARTITION OF t FOR VALUES IN (0);"
        "CREATE TABLE small_values PARTITION OF t FOR VALUES IN (1, 3, 5, 7)");
}

struct Publisher : Server {
    Publisher() : Server(Settings{{"wal_level", "logical"}, {"logical_decoding_work_mem", "64kB"}}) {
        create_mixed_target(db);
        create_source(db, rows, "id % 8", toasted_every(8));
        db.exec("SELECT pg_create_logical_replication_slot('decoder', 'test_decoding')");
    }

    static std::string changes(const std::string& options = "") {
        return compose("pg_logical_slot_get_changes('decoder', NULL, NULL, 'skip-empty-xacts', 'on'{})", options);
    }

    // Consumes the slot into a table, since that can be done only once.
    void decode_streaming() {
        db.exec("DROP TABLE IF EXISTS decoded");
        db.exec("CREATE TEMP TABLE decoded AS SELECT data FROM " + changes(", 'stream-changes', 'on'"));
    }

    // Leaves a transaction open in which a worker wrote the first WAL of a subtransaction. Returns its id.
    std::string load_inside_a_savepoint() {
        db.exec("BEGIN; INSERT INTO t VALUES (0, 1, 'before the savepoint'); SAVEPOINT load");
        load_in_parallel(db, "INSERT INTO t SELECT id, 1, 'small' FROM s", rows);
        return db.text("SELECT pg_current_xact_id()::xid");
    }

    std::string streamed_transactions() {
        return db.text(
            "SELECT string_agg(DISTINCT substring(data FROM '[0-9]+$'), ', ') FROM decoded "
            "WHERE data LIKE 'opening a streamed block%'");
    }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(decoding, Publisher)

BOOST_AUTO_TEST_CASE(toasted_and_small_rows_decode_as_on_stock) {
    const std::string inserts = compose("(SELECT data FROM {} WHERE data LIKE 'table %')", changes());
    const std::string expected = on_stock(db, [&] {
        db.exec("INSERT INTO t SELECT * FROM s");
        return checksum(db, inserts);
    });
    BOOST_TEST(expected.starts_with(compose("{} rows", rows)));

    for (const char* routing : {"pinned", "round_robin"}) {
        db.exec(compose("SET braid.write_routing = {}", routing));
        load_in_parallel(db, "INSERT INTO t SELECT * FROM s", rows);
        BOOST_TEST(checksum(db, inserts) == expected, routing << " routing decodes differently");
    }
}

// On default settings the leader writes too, and it must take turns like any worker.
BOOST_AUTO_TEST_CASE(rows_of_the_leader_do_not_cut_into_toasted_values_of_workers) {
    stop_forcing(db);
    db.exec("SET logical_decoding_work_mem = '64MB'");
    load_in_parallel(
        db, compose("INSERT INTO t SELECT id, id % 8, {} FROM generate_series(1, 100000) id", toasted_every(64)),
        100'000);
    BOOST_TEST(count_rows(db, changes() + " WHERE data LIKE 'table %' AND data NOT LIKE '%unchanged-toast%'") ==
               100'000);
}

BOOST_AUTO_TEST_CASE(toasted_and_small_rows_are_all_streamed) {
    db.exec("SET braid.write_routing = round_robin");
    load_in_parallel(db, "INSERT INTO t SELECT * FROM s", rows);
    decode_streaming();
    BOOST_TEST(count_rows(db, "decoded WHERE data LIKE 'streaming change%'") == rows);
}

// A worker believes that it runs at top level, so its records do not name the parent transaction.
BOOST_AUTO_TEST_CASE(load_inside_a_savepoint_streams_as_part_of_its_transaction) {
    const std::string transaction = load_inside_a_savepoint();
    db.exec("COMMIT");
    decode_streaming();
    BOOST_TEST(streamed_transactions() == transaction);
    BOOST_TEST(count_rows(db, "decoded WHERE data LIKE 'streaming change%'") == rows + 1);
}

BOOST_AUTO_TEST_CASE(subscriber_ends_with_the_same_rows) {
    db.exec("CREATE PUBLICATION everything FOR TABLE t");
    for (const char* streaming : {"off", "on"}) {
        BOOST_TEST_CONTEXT("streaming " << streaming) {
            db.exec("TRUNCATE t");
            Server subscriber(Settings{{"wal_retrieve_retry_interval", "50ms"}});
            create_mixed_target(subscriber.db);
            subscriber.db.exec(
                compose("CREATE SUBSCRIPTION streaming_{} CONNECTION $${}$$ PUBLICATION everything "
                        "WITH (copy_data = off, streaming = {}, disable_on_error = on)",
                        streaming, cluster->conninfo(database), streaming));

            load_inside_a_savepoint();
            db.exec("ROLLBACK TO load");
            load_in_parallel(db, "INSERT INTO t SELECT * FROM s", rows);
            db.exec("COMMIT");

            wait_until("the subscriber has applied the transaction or given up", [&] {
                return subscriber.db.boolean("SELECT EXISTS (TABLE t) OR NOT subenabled FROM pg_subscription");
            });
            BOOST_TEST(checksum(subscriber.db, "t") == checksum(db, "t"));
        }
    }
}

// The decoder takes the record after a speculative insert for its confirmation, whichever process wrote it. An update
// or a delete between another row's TOAST chunks makes it fail, or crash.
BOOST_AUTO_TEST_CASE(changes_decode_as_on_stock) {
    db.exec("ALTER TABLE t ADD PRIMARY KEY (id, k); SET braid.write_routing = round_robin");
    const std::string decoded = compose("(SELECT data FROM {} WHERE data LIKE 'table %')", changes());
    const char* merge =
        "MERGE INTO t USING s ON s.id = t.id WHEN MATCHED AND s.k > 0 THEN DELETE "
        "WHEN MATCHED THEN UPDATE SET v = s.v || '.'";
    const auto decode_each_change = [&] {
        std::vector<std::string> sums;
        for (const char* change : {"INSERT INTO t SELECT * FROM s WHERE id % 3 > 0 ON CONFLICT DO NOTHING",
                                   "INSERT INTO t TABLE s ON CONFLICT (id, k) DO UPDATE SET v = upper(excluded.v)",
                                   "UPDATE t SET v = lower(v)", merge, "DELETE FROM t"}) {
            db.exec(change);
            sums.push_back(checksum(db, decoded));
        }
        return sums;
    };
    const std::vector<std::string> expected = on_stock(db, decode_each_change);
    const WritesSince writes(db);
    BOOST_TEST(decode_each_change() == expected, boost::test_tools::per_element());
    BOOST_TEST(writes.worker_rows() == rows * 2 / 3 + 3 * rows + rows / 8);
}

// The server does not give workers the origin. Without it, their rows would pass a filter that is meant to stop
// replication loops.
BOOST_AUTO_TEST_CASE(load_under_a_replication_origin_is_filtered_out_whole) {
    db.exec("SELECT pg_replication_origin_create('elsewhere')");
    db.exec("SELECT pg_replication_origin_session_setup('elsewhere')");
    load_in_parallel(db, "INSERT INTO t SELECT * FROM s", rows);
    db.exec("SELECT pg_replication_origin_session_reset()");
    BOOST_TEST(count_rows(db, changes(", 'stream-changes', 'on', 'only-local', 'on'")) == 0);
    BOOST_TEST(count_rows(db, "t") == rows);
}

BOOST_AUTO_TEST_SUITE_END()
