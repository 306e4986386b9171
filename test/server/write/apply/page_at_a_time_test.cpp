// Rows, index entries and deletes that go in a page at a time, here and on a standby that checks every WAL record.
#include <atomic>
#include <future>
#include "fixtures/changes.hpp"
#include "fixtures/checks.hpp"
#include "fixtures/pause.hpp"

namespace {

const char* const varied_table = R"(
    CREATE TABLE u (id bigint, few int, word text COLLATE "C", phrase text, amount numeric, PRIMARY KEY (id));
    CREATE INDEX ON u (few);
    CREATE INDEX ON u (few DESC NULLS LAST, word) INCLUDE (amount);
    CREATE INDEX ON u (phrase NULLS FIRST, id DESC) WITH (deduplicate_items = off);
    CREATE UNIQUE INDEX ON u (amount DESC);
    CREATE UNIQUE INDEX ON u (word, few) NULLS NOT DISTINCT)";

// Long common beginnings defeat abbreviated keys.
const std::string varied_rows = R"(
    SELECT id, nullif(hashint8(id) % 9, 0), 'a long common beginning ' || md5(id::text),
           nullif(repeat(left(v, 2), 1 + id::int % 40), '00'), CASE WHEN id % 5 > 0 THEN hashint8(id) * 1.5 + id / 1e6 END
    FROM s)";

struct WithStandby : Changes {
    WithStandby()
        : Changes(Settings{{"wal_consistency_checking", "all"}, {"wal_keep_size", "2GB"}}),
          standby(cluster->make_standby()) {}

    // An index-only scan trusts the visibility map.
    void check_both_hold(const std::string& expected) {
        Connection replica = standby->connect(Server::database);
        db.exec("SELECT pg_current_xact_id()");
        const std::string end = db.text("SELECT pg_current_wal_flush_lsn()");
        wait_until("the standby has caught up",
                   [&] { return replica.boolean(compose("SELECT pg_last_wal_replay_lsn() >= '{}'", end)); });
        for (Connection* session : {&db, &replica}) {
            check_holds(*session, "u", expected);
            const std::int64_t count = count_rows(*session, expected + " expected");
            session->exec("SET enable_seqscan = off; SET enable_bitmapscan = off");
            BOOST_TEST(count_rows(*session, "u WHERE id > 0") == count);
            session->exec("RESET enable_seqscan; RESET enable_bitmapscan");
        }
    }

    std::shared_ptr<support::Cluster> standby;
};

}  // namespace

BOOST_AUTO_TEST_SUITE(page_at_a_time)

BOOST_FIXTURE_TEST_CASE(entries_keep_every_kind_of_btree_sound, WithStandby) {
    db.exec(varied_table);
    const std::string insert = "INSERT INTO u " + varied_rows;
    for (const std::string& change :
         {insert + " WHERE id % 3 = 0", insert + " WHERE id % 3 < 2 ON CONFLICT (id) DO NOTHING",
          insert + " ON CONFLICT (id) DO UPDATE SET few = -u.few",
          std::string("UPDATE u SET few = -few WHERE id % 3 < 2")}) {
        const WritesSince writes(db);
        db.exec(change);
        BOOST_TEST((writes.worker_rows() > 0 && writes.reasons().empty()), change << writes.reasons());
    }
    check_both_hold("(" + varied_rows + ")");
}

// The old entries fill many pages, so some duplicates are the first or the last on theirs.
BOOST_FIXTURE_TEST_CASE(duplicate_is_found_anywhere_on_a_page, Changes) {
    db.exec(
        "CREATE TABLE u (id bigint, word text UNIQUE); INSERT INTO u SELECT id, lpad(id::text, 300) FROM s "
        "WHERE id % 2 = 0 AND id <= 600");
    for (int id = 40; id < 100; id += 2) {
        BOOST_TEST(db.try_exec(compose("INSERT INTO u SELECT id, lpad(id::text, 300) FROM s "
                                       "WHERE id % 2 = 1 AND id < 600 OR id = {}",
                                       id))
                       .sqlstate == "23505");
    }
    BOOST_TEST(db.try_exec("INSERT INTO u SELECT id, (id % 5999)::text FROM s").sqlstate == "23505");
    BOOST_TEST(in_parallel({.load = "INSERT INTO u SELECT id, lpad(id::text, 300) FROM s ON CONFLICT DO NOTHING",
                            .observe = "TABLE u ORDER BY id"}) == "INSERT 0 5700");
}

// The other session finds the load's new pages at the end of the table, and through the map once vacuum lists them.
BOOST_FIXTURE_TEST_CASE(new_pages_are_shared_with_another_session_that_inserts_and_vacuums, WithStandby) {
    stop_forcing(db);
    db.exec("CREATE TABLE u (id bigint, v text) WITH (fillfactor = 90); SET parallel_leader_participation = off");
    const std::string loaded = "SELECT id::bigint, repeat('x', 400) FROM generate_series(1, 60000) id";
    std::atomic<bool> is_done = false;
    std::future<int> inserted = std::async(std::launch::async, [&] {
        int count = 0;
        for (; !is_done; ++count) {
            Connection other = connect();
            other.exec("INSERT INTO u VALUES (1, repeat('y', 1000))");
            if (count % 8 == 0) other.exec("VACUUM u");
        }
        return count;
    });
    const Outcome outcome = db.try_exec("INSERT INTO u " + loaded);
    is_done = true;
    BOOST_TEST(outcome.message == "");
    check_workers_wrote(db, 60'000);
    check_both_hold(
        compose("({} UNION ALL SELECT 1, repeat('y', 1000) FROM generate_series(1, {}))", loaded, inserted.get()));
}

BOOST_FIXTURE_TEST_CASE(deletes_reach_a_standby_and_its_visibility_map, WithStandby) {
    fill(33'000);
    stop_forcing(db);
    db.exec("SET parallel_leader_participation = off");
    // With pages that are all visible or not, and with an image of each being due or not.
    for (const char* prepare : {"VACUUM FREEZE u", "SELECT count(*) FROM u"}) {
        for (const char* checkpoint : {"CHECKPOINT", "SELECT"}) {
            db.exec("DROP TABLE IF EXISTS u; CREATE TABLE u AS TABLE s; CREATE INDEX ON u (id)");
            db.exec(prepare);
            db.exec(checkpoint);
            const WritesSince writes(db);
            BOOST_TEST(db.exec("DELETE FROM u WHERE id % 10 > 0").tag == "DELETE 29700");
            BOOST_TEST(writes.worker_rows() > 0);
            check_both_hold("(SELECT * FROM s WHERE id % 10 = 0)");
        }
    }
}

// A writer remembers the size of the visibility map, which is none when the delete begins.
BOOST_FIXTURE_TEST_CASE(delete_clears_the_bits_that_a_first_vacuum_sets_meanwhile, Changes) {
    db.exec("CREATE UNLOGGED TABLE u (id int PRIMARY KEY) WITH (autovacuum_enabled = off)");
    db.exec("INSERT INTO u SELECT generate_series(1, 50000); SET braid.max_writers = 2");
    db.exec("SELECT sum(id) FROM u");
    Connection other = connect();
    other.exec("BEGIN; SELECT FROM u WHERE ctid = '(0,1)' FOR UPDATE");
    const WritesSince writes(db);
    LoadWatcher watcher(*this, db);
    db.send("DELETE FROM u");
    watcher.wait_until_stalled_with_workers();
    watcher.observer.exec("VACUUM u");
    other.exec("ROLLBACK");
    BOOST_TEST(db.wait().tag == "DELETE 50000");
    BOOST_TEST(writes.worker_rows() == 50'000);
    other.exec("SET enable_seqscan = off; SET enable_bitmapscan = off");
    BOOST_TEST(count_rows(other, "u WHERE id > 0") == 0);
}

// A crash can leave the bits clear on the primary alone.
BOOST_FIXTURE_TEST_CASE(delete_clears_the_bits_that_only_a_standby_has, WithStandby) {
    db.exec("CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u SELECT generate_series(1, 50000)");
    db.exec("VACUUM FREEZE u");
    check_both_hold("(SELECT generate_series(1, 50000))");
    const auto map = cluster->data_directory() / (db.text("SELECT pg_relation_filepath('u')") + "_vm");
    cluster->stop();
    const auto size = std::filesystem::file_size(map);
    std::filesystem::resize_file(map, 0);
    std::filesystem::resize_file(map, size);
    cluster->start();
    db = connect_forced();
    const WritesSince writes(db);
    db.exec("DELETE FROM u WHERE id % 100 > 0");
    BOOST_TEST(writes.worker_rows() > 0);
    check_both_hold("(SELECT generate_series(100, 50000, 100))");
}

BOOST_AUTO_TEST_SUITE_END()
