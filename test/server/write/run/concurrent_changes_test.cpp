// Bulk changes beside other sessions. The isolation specs cover single waits.
#include <atomic>
#include <future>

#include "fixtures/changes.hpp"
#include "fixtures/checks.hpp"
#include "fixtures/pause.hpp"
#include "generated/random.hpp"

namespace {

// Each is for a table u with the ids 1 to 6000 in that order, and takes its rows in that order on stock.
const char* const ordered_changes[] = {
    "UPDATE u SET v = 'bulk'",
    "UPDATE u SET v = 'bulk' RETURNING id",
    "DELETE FROM u",
    "INSERT INTO u SELECT id, 'bulk' FROM s ORDER BY id ON CONFLICT (id) DO UPDATE SET v = excluded.v",
    "MERGE INTO u USING s ON s.id = u.id WHEN MATCHED THEN UPDATE SET v = 'bulk'",
};

const char* const accounts =
    "CREATE TABLE account (id int, k int, balance bigint, memo text, PRIMARY KEY (id, k)) PARTITION BY HASH (k);"
    "ALTER TABLE account ALTER memo SET STORAGE EXTERNAL; CREATE INDEX ON account (balance);"
    "CREATE TABLE account0 PARTITION OF account FOR VALUES WITH (MODULUS 2, REMAINDER 0);"
    "CREATE TABLE account1 PARTITION OF account FOR VALUES WITH (MODULUS 2, REMAINDER 1)";

// Each keeps the sum of the balances, and leaves one row for each id.
const char* const bulk_transfers[] = {
    "UPDATE account SET balance = balance + CASE id % 2 WHEN 0 THEN 1 ELSE -1 END",
    "UPDATE account SET memo = repeat(md5(random()::text), CASE id % 100 WHEN 0 THEN 200 ELSE 1 END)",
    "INSERT INTO account SELECT id, id % 4, 1 - id % 2 * 2 FROM generate_series(1, 6000) id ORDER BY id "
    "ON CONFLICT (id, k) DO UPDATE SET balance = account.balance + excluded.balance",
    "MERGE INTO account a USING generate_series(1, 6000) n ON n = id "
    "WHEN MATCHED THEN UPDATE SET balance = balance + 3 - n % 2 * 6",
    "BEGIN; CREATE TEMP TABLE away (LIKE account) ON COMMIT DROP; LOCK account IN EXCLUSIVE MODE;"
    "WITH d AS (DELETE FROM account WHERE id % 3 = 0 RETURNING *) INSERT INTO away TABLE d;"
    "INSERT INTO account TABLE away ON CONFLICT DO NOTHING; COMMIT",
};

// Sessions that take rows in different orders deadlock on stock too. Returns any other error.
std::string try_transfer(Connection& session, const std::string& statement) {
    const Outcome outcome = session.try_exec(statement);
    if (PQtransactionStatus(session.handle()) != PQTRANS_IDLE) session.exec("ROLLBACK");
    return outcome.ok() || outcome.sqlstate == "40P01" ? "" : statement + ": " + outcome.message;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(concurrent_changes, Changes)

BOOST_AUTO_TEST_CASE(session_that_takes_rows_in_order_is_never_ended) {
    Connection other = connect();
    LoadWatcher watcher(*this, db);
    db.exec("SET enable_hashjoin = off; SET enable_nestloop = off; SET deadlock_timeout = '1h'");
    for (const char* change : ordered_changes) {
        BOOST_TEST_CONTEXT(change) {
            other.exec(
                "DROP TABLE IF EXISTS u; CREATE TABLE u AS SELECT id, v FROM s ORDER BY id;"
                "ALTER TABLE u ADD UNIQUE (id)");
            other.exec("BEGIN; UPDATE u SET v = 'single' WHERE id = 1");
            const WritesSince writes(db);
            db.send(change);
            watcher.wait_until_stalled_with_workers();
            // Stock would not yet have any of these.
            BOOST_TEST(other.try_exec("UPDATE u SET v = 'single' WHERE id % 100 = 0").ok());
            other.exec("COMMIT");
            BOOST_TEST(db.wait().tag.ends_with(" 6000"));
            BOOST_TEST(contains(writes.reasons(), "deadlock"), writes.reasons());
            BOOST_TEST(count_rows(db, "u WHERE v <> 'bulk'") == 0);
        }
    }
}

BOOST_AUTO_TEST_CASE(rollback_to_a_savepoint_wakes_a_session_that_waits_for_a_changed_row) {
    cluster->restart({{"max_prepared_transactions", "1"}});
    db = connect_forced();
    Connection other = connect();
    Connection observer = connect();
    const std::string is_waiting = compose("SELECT pg_blocking_pids({}) <> ARRAY[]::int[]", other.backend_pid());
    const WritesSince writes(db);
    db.exec("BEGIN; SAVEPOINT s; UPDATE t SET v = 'bulk'");
    BOOST_TEST(writes.worker_rows() > 0);
    other.send("SELECT FROM t WHERE id = 2 FOR UPDATE");
    wait_until("the other session waits", [&] { return observer.boolean(is_waiting); });
    db.exec("ROLLBACK TO s");
    wait_until("the other session goes on", [&] { return !other.busy(); });
    BOOST_TEST(other.wait().tag == "SELECT 1");

    db.exec("UPDATE t SET v = 'kept'; PREPARE TRANSACTION 'change'");
    db.exec("COMMIT PREPARED 'change'");
    BOOST_TEST(count_rows(other, "t WHERE v <> 'kept'") == 0);
}

BOOST_AUTO_TEST_CASE(worker_that_waits_for_a_row_can_be_cancelled) {
    Connection other = connect();
    Connection observer = connect();
    other.exec("BEGIN; SELECT FROM t FOR UPDATE");
    db.exec("SET deadlock_timeout = '1h'");
    db.send("DELETE FROM t");
    wait_until("a worker waits", [&] {
        return count_rows(observer, "pg_stat_activity WHERE leader_pid > 0 AND wait_event = 'transactionid'") > 0;
    });
    db.cancel();
    BOOST_TEST(db.wait().sqlstate == "57014");
}

BOOST_AUTO_TEST_CASE(sorted_loaders_do_not_deadlock) {
    fill(60'000);
    stop_forcing(db);
    Connection other = connect();
    for (const char* action : {"NOTHING", "UPDATE SET v = excluded.v"}) {
        const auto load = [&](int side) {
            return compose(
                "INSERT INTO t SELECT * FROM s WHERE id % 2 = {} OR id % 501 = 0 AND id > 10000 "
                "ORDER BY id ON CONFLICT (id, k) DO {}",
                side, action);
        };
        for (int repeat = 0; repeat < 3; ++repeat) {
            db.exec("TRUNCATE t");
            other.send(load(0));
            BOOST_TEST(db.try_exec(load(1)).sqlstate == "");
            BOOST_TEST(other.wait().sqlstate == "");
            BOOST_TEST(checksum(db, "t") == checksum(db, "s"));
        }
    }
}

BOOST_AUTO_TEST_CASE(waiting_change_can_be_stopped) {
    Connection other = connect();
    LoadWatcher watcher(*this, db);
    const std::string before = checksum(db, "t");
    other.exec("BEGIN; SELECT FROM t WHERE id = 3000 FOR UPDATE");
    BOOST_TEST(db.try_exec("SET LOCAL lock_timeout = 30; DELETE FROM t").sqlstate == "55P03");
    for (const char* stop : {"pg_cancel_backend", "pg_terminate_backend"}) {
        db.send("UPDATE t SET v = 'x'");
        watcher.wait_until_stalled_with_workers();
        other.exec(compose("SELECT {}({})", stop, db.backend_pid()));
        BOOST_TEST(!db.wait().ok());
        wait_until("the workers have gone", [&] { return watcher.worker_pids().empty(); });
    }
    other.exec("COMMIT");
    BOOST_TEST(checksum(other, "t") == before);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_CASE(transfers_keep_their_sum_here_and_on_a_subscriber) {
    Server server(
        Settings{{"wal_level", "logical"}, {"logical_decoding_work_mem", "256kB"}, {"deadlock_timeout", "50ms"}});
    Server subscriber(Settings{{"wal_retrieve_retry_interval", "50ms"}});
    Connection& db = server.db;
    db.exec(compose("{}; CREATE PUBLICATION everything FOR TABLE account", accounts));
    subscriber.db.exec(accounts);
    subscriber.db.exec(
        compose("CREATE SUBSCRIPTION copy CONNECTION $${}$$ PUBLICATION everything "
                "WITH (copy_data = off, streaming = on, disable_on_error = on)",
                server.cluster->conninfo(Server::database)));
    db.exec("INSERT INTO account SELECT id, id % 4, 100, '' FROM generate_series(1, 6000) id");
    const std::string totals = "SELECT count(*), count(DISTINCT id), sum(balance) FROM account";

    std::atomic<int> bulk_sessions = 2;
    std::atomic<std::int64_t> worker_rows = 0;
    const auto change_in_bulk = [&](bool is_forced) {
        Connection session = is_forced ? server.connect_forced() : server.connect();
        generator::Random random(is_forced);
        const WritesSince writes(session);
        std::string errors;
        for (std::uint64_t turn = 0; turn < from_environment("BRAID_CASES", 15); ++turn)
            errors += try_transfer(session, random.pick(bulk_transfers));
        worker_rows += writes.worker_rows();
        --bulk_sessions;
        return errors;
    };
    auto forced = std::async(std::launch::async, change_in_bulk, true);
    auto unforced = std::async(std::launch::async, change_in_bulk, false);
    generator::Random random(1);
    for (int turn = 0; bulk_sessions > 0; ++turn) {
        const int from = random.between(1, 3000);
        BOOST_TEST(try_transfer(db, compose("UPDATE account SET balance = balance - 7 WHERE id = {};"
                                            "UPDATE account SET balance = balance + 7 WHERE id = {}",
                                            from, from + 3000)) == "");
        if (turn % 10 == 0) db.exec("VACUUM account");
        if (turn % 3 == 0) BOOST_TEST(result_text(db.exec(totals)) == "6000|6000|600000");
    }
    BOOST_TEST(forced.get() + unforced.get() == "");
    BOOST_TEST(worker_rows > 0);
    BOOST_TEST(result_text(db.exec(totals)) == "6000|6000|600000");
    check_integrity(db, "account");

    db.exec("INSERT INTO account VALUES (0, 0)");
    wait_until("the subscriber has caught up or given up", [&] {
        return subscriber.db.boolean(
            "SELECT EXISTS (SELECT FROM account WHERE id = 0) OR NOT subenabled FROM pg_subscription");
    });
    BOOST_TEST(checksum(subscriber.db, "account") == checksum(db, "account"));
}
