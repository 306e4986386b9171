// What statistics and monitoring views say about a load.
#include "fixtures/checks.hpp"
#include "fixtures/fixture.hpp"
#include "fixtures/pause.hpp"
#include "fixtures/tables.hpp"

namespace {

constexpr int rows = 4000;

// One line for each leaf of t, and one for its TOAST table.
std::string counters(Connection& db, const std::string& view, const std::string& columns) {
    return result_text(
        db.exec(compose("SELECT c.relname, s.relid <> c.oid AS toast, {} "
                        "FROM pg_partition_tree('t') p JOIN pg_class c ON c.oid = p.relid "
                        "JOIN {} s ON s.relid IN (c.oid, c.reltoastrelid) ORDER BY 1, 2",
                        columns, view)));
}

// Runs the transaction on a new table, and returns its counters from just before its end and after it.
std::string statistics_of(Connection& db, const std::string& body, const std::string& ending) {
    db.exec("DROP TABLE IF EXISTS t");
    create_target(db);
    db.exec("INSERT INTO t VALUES (0, 0, 'earlier')");
    db.exec("SELECT pg_stat_force_next_flush()");
    db.exec(body);
    const std::string during = counters(db, "pg_stat_xact_all_tables", "n_tup_ins");
    db.exec(ending);
    db.exec("SELECT pg_stat_force_next_flush()");
    return during + "\n" + counters(db, "pg_stat_all_tables", "n_tup_ins, n_live_tup, n_dead_tup, n_ins_since_vacuum");
}

}  // namespace

BOOST_AUTO_TEST_SUITE(monitoring)

// Autovacuum acts on these. A worker would report its rows as committed when it exits.
BOOST_FIXTURE_TEST_CASE(table_statistics_equal_stock_however_the_transaction_ends, Server) {
    create_source(db, rows, "id % 4", toasted_every(25));
    const std::pair<const char*, const char*> transactions[] = {
        {"BEGIN", "COMMIT"},
        {"BEGIN", "ROLLBACK"},
        {"BEGIN; SAVEPOINT load", "RELEASE load; COMMIT"},
        {"BEGIN; SAVEPOINT load", "ROLLBACK TO load; COMMIT"},
        {"BEGIN; TRUNCATE t", "COMMIT"},
        {"BEGIN; TRUNCATE t", "ROLLBACK"},
    };
    for (const auto& transaction : transactions) {
        const std::string body = compose("{}; INSERT INTO t SELECT * FROM s", transaction.first);
        const auto statistics = [&] { return statistics_of(db, body, transaction.second); };
        BOOST_TEST_CONTEXT(body << "; " << transaction.second) {
            const std::string expected = on_stock(db, statistics);
            BOOST_TEST(contains(expected, "t1|f|1000"));
            BOOST_TEST(statistics() == expected);
            check_workers_wrote(db, rows);
        }
    }
}

BOOST_AUTO_TEST_CASE(pg_stat_statements_counts_one_call_with_the_rows_and_wal_of_all_writers) {
    for (const char* libraries : {"pg_braid, pg_stat_statements", "pg_stat_statements, pg_braid"}) {
        BOOST_TEST_CONTEXT(libraries) {
            Server server(Settings{{"shared_preload_libraries", libraries}, {"pg_stat_statements.track", "all"}});
            Connection& db = server.db;
            db.exec("CREATE EXTENSION pg_stat_statements");
            create_target(db);
            create_source(db, rows, "id % 4", "repeat(md5(id::text), 30)");
            const auto load = [&] {
                db.exec("TRUNCATE t; SELECT pg_stat_statements_reset()");
                db.exec("INSERT INTO t SELECT * FROM s");
                const Outcome entries = db.exec(
                    "SELECT queryid, calls, rows, wal_bytes, shared_blks_dirtied "
                    "FROM pg_stat_statements WHERE query LIKE 'INSERT%'");
                BOOST_TEST_REQUIRE(entries.rows.size() == 1u);
                return entries.rows[0];
            };
            const support::Row stock = on_stock(db, load);
            const support::Row parallel = load();
            check_workers_wrote(db, rows);

            BOOST_TEST(parallel[0] == stock[0]);
            BOOST_TEST(parallel[1] == "1");
            BOOST_TEST(parallel[2] == std::to_string(rows));
            // The rows are wide, so that batching saves little and anything missed or counted twice stands out.
            const double wal_ratio = std::stod(parallel[3]) / std::stod(stock[3]);
            BOOST_TEST(wal_ratio > 0.85);
            BOOST_TEST(wal_ratio < 1.1);
            BOOST_TEST(std::stod(parallel[4]) > 0.85 * std::stod(stock[4]));
        }
    }
}

BOOST_AUTO_TEST_CASE(progress_shows_a_running_load_and_hides_its_details_from_other_users) {
    UnsharedServer server;
    create_target(server.db);
    create_source(server.db, 40'000);
    server.db.exec(
        "CREATE USER loader; CREATE USER stranger; CREATE USER monitor IN ROLE pg_read_all_stats;"
        "GRANT ALL ON s, t TO loader");
    Connection loader = server.connect_forced("loader");
    Gate gate(server, 35'000);
    loader.exec("SET braid.write_mem = '1MB'");
    loader.send("INSERT INTO t SELECT * FROM s WHERE " + gate.condition());
    LoadWatcher(server, loader).wait_until_stalled_with_workers();

    for (const char* user : {"loader", "monitor", "postgres"}) {
        const std::string seen = result_text(
            server.connect(user).exec("SELECT pid, target::regclass, rows BETWEEN 1 AND 35000, writers > 1, "
                                      "rows_per_second > 0 FROM braid.write_progress"));
        BOOST_TEST(seen == compose("{}|t|t|t|t", loader.backend_pid()), user << " sees " << seen);
    }
    const std::string seen_by_stranger = result_text(
        server.connect("stranger")
            .exec("SELECT pid, num_nonnulls(target, rows, writers, rows_per_second) FROM braid.write_progress"));
    BOOST_TEST(seen_by_stranger == compose("{}|0", loader.backend_pid()));

    gate.open();
    BOOST_TEST(loader.wait().message == "");
    check_workers_wrote(loader, 40'000);
    BOOST_TEST(count_rows(server.db, "braid.write_progress") == 0);
}

BOOST_AUTO_TEST_SUITE_END()
