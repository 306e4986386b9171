// Whatever the session has done before, its workers store the values that it would store itself.
#include "fixtures/checks.hpp"
#include "fixtures/pause.hpp"
#include "fixtures/unforced.hpp"

namespace {

struct Auditing : Unforced {
    // Puts the expression in a default, the query, its WHERE clause, a source under a Gather, and a function's body.
    void check_everywhere(const std::string& expression, const std::string& start = "BEGIN") {
        BOOST_TEST_CONTEXT(expression) {
            db.exec(
                compose("BEGIN READ WRITE; DROP TABLE IF EXISTS t; CREATE TABLE t (id bigint, seen text DEFAULT {});"
                        "CREATE OR REPLACE FUNCTION in_body(bigint) RETURNS text STABLE PARALLEL SAFE "
                        "LANGUAGE plpgsql AS $$BEGIN RETURN {}; END$$; COMMIT",
                        expression, expression));
            // The CASE keeps the planner from computing the value beforehand.
            const std::string value = compose("CASE WHEN id > 0 THEN ({})::text END", expression);
            in_parallel_as_stock(copy_numbers("t (id)"), start);
            for (const std::string& query : {
                     compose("SELECT id, {} FROM s", value),
                     compose("SELECT id, v FROM s WHERE v <> {} OR id % 2 = 0", value),
                     compose("SELECT id, {} AS seen FROM s ORDER BY seen, v", value),
                     std::string("SELECT id, in_body(id) FROM s"),
                 }) {
                in_parallel_as_stock("INSERT INTO t " + query, start + "; SET LOCAL parallel_tuple_cost = 0");
            }
        }
    }

    bool source_is_partial(const std::string& expression) {
        return contains(plan_of(compose("INSERT INTO t SELECT id, {} FROM s", expression)), "Source: partial");
    }
};

// Each test sets a library's setting for the database, and starts a session that has not loaded the library.
struct Configured : Unforced {
    void start_session_with(const std::string& setting) {
        db.exec(compose("ALTER DATABASE {} SET {}", database, setting));
        db = connect();
    }
};

}  // namespace

BOOST_AUTO_TEST_SUITE(session_state)

BOOST_FIXTURE_TEST_CASE(custom_setting_that_was_reset_reads_empty, Auditing) {
    db.exec("BEGIN; SET LOCAL app.who = 'an earlier user'; COMMIT");
    check_everywhere("current_setting('app.who', true)");
    check_everywhere("current_setting('App.Who')");
    BOOST_TEST(source_is_partial("current_setting('app.who')"));
}

BOOST_FIXTURE_TEST_CASE(custom_setting_that_is_newer_than_the_session_does_not_exist, Auditing) {
    db.exec(compose("ALTER DATABASE {} SET app.newer = 'x'; SET app.older = 'y'; SET zone.last = 'z'", database));
    check_everywhere(
        "concat(current_setting('app.newer', true) IS NULL, current_setting('app.older'), "
        "current_setting('zone.last'))");
}

BOOST_FIXTURE_TEST_CASE(every_setting_reads_the_same, Auditing) {
    std::vector<std::string> readings;
    for (const std::string& name : db.column("SELECT name FROM pg_settings WHERE name <> 'braid.enable_write'"))
        readings.push_back(compose("current_setting('{}')", name));
    db.exec("CREATE TABLE t (id bigint, seen text[]); SET default_transaction_read_only = on");
    const std::string load =
        compose("INSERT INTO t SELECT id, CASE WHEN id % 500 = 0 THEN ARRAY[{}] END FROM s", join(readings));
    in_parallel_as_stock(load, "BEGIN ISOLATION LEVEL REPEATABLE READ READ WRITE DEFERRABLE");
    db.exec("SET default_transaction_isolation = serializable");
    in_parallel_as_stock(load, "BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE");
}

BOOST_FIXTURE_TEST_CASE(client_encoding_is_read_by_the_leader, Auditing) {
    check_everywhere("pg_client_encoding()");
    BOOST_TEST(source_is_partial("pg_client_encoding()"));
    db.exec("SET client_encoding = LATIN1");
    check_everywhere("pg_client_encoding()");
    check_everywhere("textsend(chr(233))");
    check_everywhere("array_send(ARRAY[chr(233)])");
    BOOST_TEST(source_is_partial("int8send(id)"));

    db.exec("ALTER TABLE t ADD CHECK (id < 0 OR pg_client_encoding() = 'LATIN1')");
    in_parallel_as_stock("INSERT INTO t (id) SELECT id FROM s");
}

BOOST_FIXTURE_TEST_CASE(function_with_a_false_label_reads_the_session_in_the_leader, Auditing) {
    check_everywhere("pg_backend_pid()");
}

BOOST_FIXTURE_TEST_CASE(sources_of_settings_are_read_by_the_leader, Auditing) {
    db.exec("CREATE TABLE t (id bigint, seen text); SET work_mem = '5MB'; SET default_transaction_read_only = off");
    in_parallel_as_stock(
        "INSERT INTO t SELECT id, reset_val || source FROM s, pg_settings WHERE name = 'transaction_isolation'");
    BOOST_TEST(!source_is_partial("(SELECT min(source) FROM pg_settings)"));
}

BOOST_FIXTURE_TEST_CASE(transaction_that_is_read_write_by_request_loads, Auditing) {
    db.exec("SET default_transaction_read_only = on");
    check_everywhere("current_setting('transaction_read_only')", "BEGIN READ WRITE");
}

// A worker that took the session's default level would give way to a row that it cannot see.
BOOST_FIXTURE_TEST_CASE(conflict_under_repeatable_read_fails_in_a_worker_too, Unforced) {
    db.exec("CREATE TABLE t (id bigint PRIMARY KEY); SET parallel_leader_participation = off");
    db.exec("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM t");
    connect().exec("INSERT INTO t VALUES (100000)");
    const Outcome outcome = db.try_exec("INSERT INTO t SELECT id FROM s ON CONFLICT DO NOTHING");
    BOOST_TEST(outcome.sqlstate == "40001");
    BOOST_TEST(contains(outcome.message, "parallel worker"));
}

BOOST_FIXTURE_TEST_CASE(privileges_are_checked_once_at_the_start, Unforced) {
    db.exec(
        "CREATE TABLE t (number serial, id bigint); GRANT INSERT ON t TO pg_monitor; GRANT SELECT ON s TO pg_monitor;"
        "GRANT ALL ON t_number_seq TO pg_monitor");
    Gate gate(*this, 60'000);
    LoadWatcher watcher(*this, db);
    db.exec("SET ROLE pg_monitor; SET parallel_leader_participation = off");
    db.send("INSERT INTO t (id) SELECT id FROM s WHERE " + gate.condition());
    watcher.wait_until_stalled();
    watcher.observer.exec("REVOKE ALL ON t, s FROM pg_monitor");
    gate.open();
    BOOST_TEST(db.wait().message == "");
    check_workers_wrote(db, rows);
    BOOST_TEST(db.try_exec("INSERT INTO t (id) SELECT generate_series(1, 100000)").sqlstate == "42501");
}

BOOST_FIXTURE_TEST_CASE(function_in_a_worker_still_needs_its_privileges, Unforced) {
    db.exec(R"(
        CREATE TABLE secret AS SELECT 1 AS n;
        CREATE FUNCTION peek() RETURNS int STABLE PARALLEL SAFE LANGUAGE plpgsql AS
            $$BEGIN RETURN (SELECT n FROM secret); END$$;
        CREATE TABLE t (id bigint CHECK (id < 100000 OR peek() = 1));
        GRANT ALL ON t, s TO pg_monitor; SET ROLE pg_monitor; SET parallel_leader_participation = off)");
    const Result result = as_stock("INSERT INTO t SELECT id FROM s");
    BOOST_TEST(result.verdict == "42501");
    BOOST_TEST(contains(result.message, "parallel worker"));
}

BOOST_FIXTURE_TEST_CASE(library_that_a_load_is_first_to_use_has_its_settings, Configured) {
    db.exec(R"(
        CREATE EXTENSION pg_trgm;
        CREATE FUNCTION alike(text, text) RETURNS bool IMMUTABLE PARALLEL SAFE LANGUAGE plpgsql AS
            $$BEGIN RETURN $1 % $2; END$$;
        CREATE TABLE t (a text, b text))");
    // The words are similar by the default threshold, and not by this one.
    const std::string load = "INSERT INTO t SELECT 'postgres', 'postgis' || left(v, 0) FROM s";
    for (const char* use : {"ALTER TABLE t ADD CHECK (NOT a % b)", "ALTER TABLE t ADD CHECK (NOT alike(a, b))",
                            "CREATE INDEX ON t USING gin (a gin_trgm_ops)"}) {
        for (const char* with_leader : {"on", "off"}) {
            BOOST_TEST_CONTEXT(use << ", leader " << with_leader) {
                db.exec(compose("DROP TABLE t; CREATE TABLE t (a text, b text); {}", use));
                start_session_with("pg_trgm.similarity_threshold = 0.8");
                in_parallel_as_stock(load, compose("BEGIN; SET LOCAL parallel_leader_participation = {}", with_leader));
                BOOST_TEST(db.real("SELECT show_limit()") > 0.75);
            }
        }
    }
}

// From 18 on, $libdir in a function's definition stands for any folder of dynamic_library_path.
BOOST_FIXTURE_TEST_CASE(library_is_found_where_a_call_would_find_it, Configured) {
    const std::filesystem::path folder = cluster->data_directory().parent_path();
    std::filesystem::copy_file(db.text("SELECT setting || '/amcheck.so' FROM pg_config WHERE name = 'PKGLIBDIR'"),
                               folder / "elsewhere.so", std::filesystem::copy_options::skip_existing);
    start_session_with(compose("dynamic_library_path = '{}:$libdir'", folder.string()));
    db.exec(compose(R"(
        CREATE FUNCTION far(regclass) RETURNS void IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS '{}elsewhere', 'bt_index_check';
        CREATE TABLE t (id bigint, index regclass CHECK (far(index) IS NULL)))",
                    db.major_version() >= 18 ? "$libdir/" : ""));
    in_parallel_as_stock("INSERT INTO t SELECT id FROM s");
}

BOOST_FIXTURE_TEST_CASE(language_that_a_load_is_first_to_use_has_its_settings, Configured) {
    for (const char* clause : {"", "SET search_path = public", "SECURITY DEFINER"}) {
        BOOST_TEST_CONTEXT(clause) {
            db.exec(compose(R"(
                DROP TABLE IF EXISTS t;
                CREATE OR REPLACE FUNCTION twice(a int) RETURNS int IMMUTABLE PARALLEL SAFE {} LANGUAGE plpgsql AS
                    $$BEGIN RETURN (SELECT a * 2 FROM (SELECT 21 AS a) s); END$$;
                CREATE TABLE t (a int, b int GENERATED ALWAYS AS (twice(a)) STORED))",
                            clause));
            start_session_with("plpgsql.variable_conflict = use_column");
            in_parallel_as_stock(copy_numbers("t (a)"));
        }
    }
}

BOOST_AUTO_TEST_SUITE_END()
