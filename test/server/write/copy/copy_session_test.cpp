// COPY among the rest of the server: clients, privileges, other extensions, and tables with work for the leader.
#include "fixtures/checks.hpp"
#include "fixtures/copy_checks.hpp"
#include "fixtures/pause.hpp"
#include "fixtures/tables.hpp"

#include <sys/socket.h>
#include <fstream>

namespace {

using support::CopyIn;

const std::string forcing = " options='-c braid.force=on -c braid.on_fallback=error'";

// Has sent some thousand rows, and the workers have parsed most of them.
struct WithPausedClient : WithTarget {
    WithPausedClient() : watcher(*this, db), copy(db, "COPY t FROM STDIN WHERE k > 0") {
        copy.send(sent);
        wait_until("the rows sent are parsed", [&] { return progress("tuples_processed + tuples_excluded") > 3900; });
    }

    std::int64_t progress(const std::string& value) {
        return watcher.observer.integer(compose("SELECT sum({}) FROM pg_stat_progress_copy", value));
    }

    void check_nothing_stays() {
        wait_until("the workers are gone", [&] { return watcher.worker_pids().empty(); });
        BOOST_TEST(count_rows(watcher.observer, "t") == 0);
    }

    const std::string sent = numbered_lines(1, 4000);
    LoadWatcher watcher;
    CopyIn copy;
};

// These clients end their sessions, so the evidence of workers is what the server logs when it starts one.
struct LoggingWorkers : Server {
    LoggingWorkers() : Server(Settings{{"log_min_messages", "debug1"}}) {}

    void run_with_workers(const std::vector<std::string>& command) {
        const std::size_t start = cluster->log().size();
        support::run(command);
        BOOST_TEST(contains(cluster->log().substr(start), "starting background worker process \"parallel worker"));
    }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(copy_session, WithTarget)

BOOST_FIXTURE_TEST_CASE(a_paused_client_shows_one_row_of_progress_with_totals, WithPausedClient) {
    BOOST_TEST(watcher.worker_pids().size() == 3U);
    BOOST_TEST(progress("1") == 1);
    BOOST_TEST(progress("pid") == db.backend_pid());
    BOOST_TEST(progress("bytes_processed") == std::ssize(sent));
    BOOST_TEST(progress("tuples_excluded") > 950);
    BOOST_TEST(count_rows(watcher.observer, "t") == 0);
    copy.send(numbered_lines(4001, 8000));
    BOOST_TEST(copy.finish().tag == "COPY 6000");
    check_workers_wrote(db, 6000);
    check_integrity(db, "t");
}

BOOST_FIXTURE_TEST_CASE(a_client_that_aborts_gets_the_error_of_stock, WithPausedClient) {
    const Outcome outcome = copy.abort("changed my mind");
    check_nothing_stays();
    const Outcome stock = on_stock(db, [&] {
        CopyIn again(db, "COPY t FROM STDIN");
        again.send(sent);
        return again.abort("changed my mind");
    });
    BOOST_TEST(outcome.sqlstate == stock.sqlstate);
    BOOST_TEST(outcome.message == stock.message);
    check_loads_as_stock(db, {sent}, 4000);
}

BOOST_FIXTURE_TEST_CASE(a_client_that_vanishes_leaves_nothing, WithPausedClient) {
    BOOST_TEST_REQUIRE(shutdown(PQsocket(db.handle()), SHUT_RDWR) == 0);
    wait_until("the COPY has ended", [&] { return count_rows(watcher.observer, "pg_stat_progress_copy") == 0; });
    check_nothing_stays();
}

BOOST_FIXTURE_TEST_CASE(a_cancel_leaves_the_connection_usable, WithPausedClient) {
    db.cancel();
    check_nothing_stays();
    copy.send(numbered_lines(4001, 8000));
    BOOST_TEST(copy.finish().sqlstate == "57014");
    check_loads_as_stock(db, {sent}, 4000);
}

BOOST_AUTO_TEST_CASE(a_program_that_fails_leaves_nothing) {
    BOOST_TEST(db.try_exec("COPY t (id, k) FROM PROGRAM 'seq -f %g,0 3000; exit 3' CSV").sqlstate == "38000");
    BOOST_TEST(count_rows(db, "t") == 0);
}

BOOST_AUTO_TEST_CASE(a_plain_role_meets_every_check_of_stock) {
    const std::string lines = numbered_lines(1, 500);
    const auto as_role = [&](const std::string& setup, From from = From::Stdin) {
        return Copy{.data = lines, .from = from, .before = "CREATE ROLE loader;" + setup + "; SET LOCAL ROLE loader"};
    };
    const std::string insert = "GRANT INSERT ON t TO loader;";
    check_fails_as_stock(db, as_role(""), "permission denied for table t");
    check_fails_as_stock(db, as_role("GRANT INSERT (id, k) ON t TO loader"), "permission denied for table t");
    check_loads_as_stock(db, as_role("GRANT INSERT (id, k, v) ON t TO loader"), 500);

    const std::string files = insert + "GRANT pg_read_server_files TO loader";
    const std::string programs = insert + "GRANT pg_execute_server_program TO loader";
    check_fails_as_stock(db, as_role(programs, From::File), "pg_read_server_files");
    check_fails_as_stock(db, as_role(files, From::Program), "pg_execute_server_program");
    check_loads_as_stock(db, as_role(files, From::File), 500);
    check_loads_as_stock(db, as_role(programs, From::Program), 500);

    const std::string secured = insert + "ALTER TABLE t ENABLE ROW LEVEL SECURITY;";
    check_fails_as_stock(db, as_role(secured), "not supported with row-level security");
    check_fails_as_stock(db, as_role(secured + "SET LOCAL row_security = off"), "row-level security");
    check_fails_as_stock(db, as_role(insert + "SET TRANSACTION READ ONLY"), "read-only transaction");

    const auto filtered = [&](const std::string& setup) {
        Copy copy = as_role(insert + setup);
        copy.options = "WHERE md5(v) <> ''";
        return copy;
    };
    const std::string select = "GRANT SELECT (v) ON t TO loader;";
    check_fails_as_stock(db, filtered("GRANT SELECT (k) ON t TO loader"), "permission denied for table t");
    check_loads_as_stock(db, filtered(select), 500);
    check_fails_as_stock(db, filtered(select + "REVOKE ALL ON FUNCTION md5(text) FROM public"), "for function md5");

    // The error's detail must not show a column that the role can neither read nor write.
    Copy peeking = as_role(
        "ALTER TABLE t ADD secret text DEFAULT 'hidden', ADD CHECK (id < 400); GRANT INSERT (id, k, v) ON t TO loader");
    peeking.target = "t (id, k, v)";
    check_fails_as_stock(db, peeking, "(id, k, v) = (400, 0, row 400)");
}

BOOST_AUTO_TEST_CASE(a_small_input_starts_no_worker) {
    stop_forcing(db);
    db.exec("SET parallel_leader_participation = off; SET braid.on_fallback = error");
    const CopyResult small = check_same_as_stock(db, {numbered_lines(1, 5000)});
    BOOST_TEST(small.outcome.tag == "COPY 5000");
    BOOST_TEST(small.worker_rows == 0);
    BOOST_TEST(small.fallback_reasons == "{}");
    check_loads_as_stock(db, {numbered_lines(1, 70'000)}, 70'000);
}

BOOST_AUTO_TEST_CASE(the_leader_loads_alone_when_no_worker_is_free) {
    const CopyResult result =
        check_same_as_stock(db, {.data = numbered_lines(1, 9000), .before = "SET LOCAL max_parallel_workers = 0"});
    BOOST_TEST(result.outcome.tag == "COPY 9000");
    BOOST_TEST(result.worker_rows == 0);
}

BOOST_AUTO_TEST_CASE(a_fallback_loads_what_was_read_ahead) {
    db.exec("RESET braid.on_fallback");
    db.exec("ALTER TABLE t1 SET (user_catalog_table)");
    const CopyResult result = check_same_as_stock(db, {numbered_lines(1, 9000)});
    BOOST_TEST(result.outcome.tag == "COPY 9000");
    BOOST_TEST(contains(result.fallback_reasons, "catalog"), result.fallback_reasons);
    db.exec("SET braid.on_fallback = error");
    BOOST_TEST(contains(try_copy(db, {numbered_lines(1, 9000)}).message, "catalog"));
    BOOST_TEST(count_rows(db, "t") == 0);
}

BOOST_AUTO_TEST_CASE(serial_ids_follow_the_file) {
    db.exec("ALTER TABLE t ADD place serial, ADD token uuid DEFAULT gen_random_uuid()");
    BOOST_TEST(try_copy(db, {.data = numbered_lines(1, 5000), .target = "t (id, k, v)"}).ok());
    check_workers_wrote(db, 5000);
    BOOST_TEST(db.integer("SELECT count(DISTINCT token) FROM t WHERE place = id") == 5000);
}

BOOST_AUTO_TEST_CASE(triggers_see_the_rows_in_the_order_of_the_file) {
    db.exec(R"(
        CREATE FUNCTION edit() RETURNS trigger STABLE LANGUAGE plpgsql AS $$ BEGIN
            IF new.v = 'refused' THEN RAISE 'no'; END IF;
            new.v := upper(new.v); RETURN CASE WHEN new.id % 10 > 0 THEN new END; END $$;
        CREATE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            RAISE NOTICE '% % %', tg_when, tg_level, new.id; RETURN NULL; END $$;
        CREATE FUNCTION total() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            RAISE NOTICE '%', (SELECT sum(id) FROM added); RETURN NULL; END $$;
        CREATE TRIGGER edit BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION edit();
        CREATE TRIGGER opening BEFORE INSERT ON t EXECUTE FUNCTION tell();
        CREATE TRIGGER tell AFTER INSERT ON t FOR EACH ROW WHEN (new.id % 99 = 0) EXECUTE FUNCTION tell();
        CREATE TRIGGER total AFTER INSERT ON t REFERENCING NEW TABLE added EXECUTE FUNCTION total())");
    check_loads_as_stock(db, {numbered_lines(1, 2000)}, 1800);
    const Outcome refused = try_copy(db, {numbered_lines(1, 2000) + "2001\t0\trefused\n"});
    BOOST_TEST(refused.sqlstate == "P0001");
    BOOST_TEST(contains(refused.message, "COPY t, line 2001"), refused.message);
}

BOOST_AUTO_TEST_CASE(foreign_keys_are_checked) {
    db.exec(
        "CREATE TABLE kinds (k int PRIMARY KEY); INSERT INTO kinds VALUES (0), (1), (2), (3);"
        "ALTER TABLE t ADD FOREIGN KEY (k) REFERENCES kinds");
    check_loads_as_stock(db, {numbered_lines(1, 2000)}, 2000);
    check_fails_as_stock(db, {numbered_lines(1, 2000) + "2001\t9\tx\n"}, "(k)=(9) is not present");
}

BOOST_AUTO_TEST_CASE(frozen_rows_are_visible_to_an_older_snapshot) {
    const Copy copy{numbered_lines(1, 5000), "(FREEZE)"};
    check_fails_as_stock(db, copy, "partitioned table");
    db.exec("DROP TABLE t; CREATE TABLE t (id int, k int, v text)");
    check_fails_as_stock(db, copy, "not created or truncated");

    Connection older = connect();
    older.exec("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
    db.exec("BEGIN; TRUNCATE t");
    BOOST_TEST(try_copy(db, copy).ok());
    check_workers_wrote(db, 5000);
    db.exec("COMMIT");
    BOOST_TEST(count_rows(older, "t") == 5000);
}

BOOST_AUTO_TEST_CASE(psql_copies_in_parallel) {
    const support::ScratchDirectory directory;
    const std::string file = directory.path() / "rows.csv";
    std::ofstream(file) << numbered_lines(1, 5000, ',', "\r\n");
    BOOST_TEST(support::run({"psql", "-XAt", "-d", cluster->conninfo(database) + forcing, "-c",
                             compose("\\copy t FROM '{}' CSV", file), "-c",
                             "SELECT worker_rows > 0 FROM braid.last_write()"}) == "COPY 5000\nt\n");
    check_holds(db, "t", "(SELECT id, id % 4, 'row ' || id FROM generate_series(1, 5000) id)");
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_AUTO_TEST_SUITE(copy_deployment)

BOOST_FIXTURE_TEST_CASE(pg_restore_and_pgbench_copy_in_parallel, LoggingWorkers) {
    const support::ScratchDirectory directory;
    const std::string dump = directory.path() / "dump";
    // Building an index would start workers too.
    db.exec("ALTER DATABASE test SET max_parallel_maintenance_workers = 0");
    create_target(db);
    create_source(db, 5000, "id % 5", toasted_every(100));
    db.exec("INSERT INTO t TABLE s");
    const std::string rows = checksum(db, "t");
    support::run(
        {"pg_dump", "--format=custom", "--file", dump, "--table=s", "--table=t*", cluster->conninfo(database)});
    db.exec("DROP TABLE s, t");
    run_with_workers({"pg_restore", "--jobs=2", "--exit-on-error", "-d", cluster->conninfo(database) + forcing, dump});
    BOOST_TEST(checksum(db, "s") == rows);
    check_holds(db, "t", "s");

    run_with_workers({"pgbench", "--initialize", "--init-steps=dtgp",
                      cluster->conninfo(database) + " options='-c braid.on_fallback=error'"});
    BOOST_TEST(db.text("SELECT (count(*), min(aid), max(aid)) FROM pgbench_accounts") == "(100000,1,100000)");
    check_integrity(db, "pgbench_accounts");
}

BOOST_AUTO_TEST_CASE(an_extension_that_watches_statements_sees_copy_in_either_order) {
    Server server(Settings{{"shared_preload_libraries", "pg_stat_statements,pg_braid"}});
    Connection& db = server.db;
    const std::string counted = "SELECT sum(rows) FROM pg_stat_statements WHERE query LIKE 'COPY t %'";
    db.exec("CREATE EXTENSION pg_stat_statements");
    create_target(db);
    BOOST_TEST(try_copy(db, {numbered_lines(1, 1000)}).ok());
    check_fell_back(db);
    BOOST_TEST(contains(db.text("SELECT fallback_reasons FROM braid.last_write()"), "Put pg_braid first"));
    BOOST_TEST(db.integer(counted) == 1000);

    server.cluster->restart({{"shared_preload_libraries", "pg_braid,pg_stat_statements"}});
    db = server.connect_forced();
    db.exec("SELECT pg_stat_statements_reset()");
    BOOST_TEST(try_copy(db, {numbered_lines(1001, 3000)}).ok());
    check_workers_wrote(db, 2000);
    BOOST_TEST(db.integer(counted) == 2000);
}

BOOST_AUTO_TEST_SUITE_END()
