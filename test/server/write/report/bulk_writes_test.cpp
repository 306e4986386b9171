// braid.recent_writes, braid.write_stats, and which serial writes braid.on_fallback reports.
#include "fixtures/checks.hpp"
#include "fixtures/unforced.hpp"

namespace {

struct Recorded : Unforced {
    Recorded() {
        db.exec("CREATE TABLE t (LIKE s); CREATE TABLE log (n bigint); SELECT braid.reset_write_stats()");
        db.exec("SET parallel_leader_participation = off");
    }

    std::string latest(const std::string& columns) {
        return result_text(db.exec(compose("SELECT {} FROM braid.recent_writes ORDER BY id DESC LIMIT 1", columns)));
    }
    std::string stats(Connection& session) {
        return result_text(
            session.exec("SELECT target, command, statements, parallel_statements, rows, worker_rows, "
                         "cardinality(last_fallback_reasons) FROM braid.write_stats ORDER BY 1, 2"));
    }
};

struct SerialWrite {
    const char* statement;
    const char* record;
    const char* reason;
};

// For a target t that holds the source's first 5,000 rows.
const SerialWrite serial_writes[] = {
    {"SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; UPDATE t SET k = 1", "UPDATE|t|5000", "SERIALIZABLE"},
    {"DELETE FROM t USING (TABLE s FOR SHARE) s WHERE s.id = t.id", "DELETE|t|5000", "FOR SHARE"},
    {"MERGE INTO t USING s ON s.id = t.id WHEN MATCHED THEN UPDATE SET k = (SELECT count(*) FROM log)", "MERGE|t|5000",
     "sub-query"},
    {"WITH i AS (INSERT INTO t TABLE s FOR SHARE RETURNING 1) SELECT count(*) FROM i", "INSERT|t|120000", "FOR SHARE"},
    {"SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; WITH d AS (DELETE FROM t) SELECT", "DELETE|t|5000", "SERIALIZABLE"},
    {"CREATE TABLE c AS SELECT * FROM s FOR SHARE", "CREATE TABLE AS|c|120000", "FOR SHARE"},
    {"EXPLAIN ANALYZE SELECT * INTO TEMP c FROM s", "CREATE TABLE AS|c|120000", "temporary"},
    {"CREATE TEMP TABLE c AS EXECUTE everything", "CREATE TABLE AS|c|120000", "temporary"},
    {"CREATE MATERIALIZED VIEW c AS SELECT * FROM s FOR SHARE", "REFRESH MATERIALIZED VIEW|c|120000", "FOR SHARE"},
    {"INSERT INTO log SELECT n FROM generate_series(1, 9000) n WHERE n + 0 = n", "INSERT|log|9000", "ANALYZE"},
    {"REFRESH MATERIALIZED VIEW CONCURRENTLY m", "REFRESH MATERIALIZED VIEW|m|5000", "temporary"},
    {"SET LOCAL braid.max_writers = 1; INSERT INTO t TABLE s", "INSERT|t|120000", "one writer"},
    {"CREATE TEMP TABLE c (LIKE s); INSERT INTO c TABLE s", "INSERT|c|120000", "temporary"},
    {"SET LOCAL max_parallel_workers = 0; INSERT INTO t TABLE s", "INSERT|t|120000", "no worker"},
    {"SET LOCAL max_parallel_workers = 0; COPY log FROM PROGRAM 'seq 1 200000'", "COPY|log|200000", "no worker"},
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(bulk_writes, Recorded)

BOOST_AUTO_TEST_CASE(parallel_loads_are_recorded_and_small_statements_are_not) {
    const std::string before = db.text("SELECT clock_timestamp()");
    db.exec("INSERT INTO t TABLE s");
    db.exec(
        "INSERT INTO log SELECT count(*) FROM t; UPDATE log SET n = 0; DELETE FROM log; CREATE TABLE c AS SELECT 1");
    db.exec("COPY log FROM PROGRAM 'seq 1 10000'; EXPLAIN UPDATE t SET k = 0");
    BOOST_TEST(!db.try_exec("INSERT INTO t SELECT id / (100000 - id) FROM s").ok());
    BOOST_TEST(latest("command, target, rows, worker_rows, writers > 0, fallback_reasons") ==
               "INSERT|t|120000|120000|t|{}");
    BOOST_TEST(latest(compose("started_at >= '{}' AND duration > '0' AND started_at + duration <= clock_timestamp()",
                              before)) == "t");

    db.exec(copy_numbers("log"));
    BOOST_TEST(latest("command, target, rows, worker_rows > 0, fallback_reasons") == "COPY|log|200000|t|{}");
}

BOOST_AUTO_TEST_CASE(serial_writes_have_a_reason_and_raise_only_in_the_wider_scope) {
    db.exec("INSERT INTO t SELECT * FROM s WHERE id <= 5000; CREATE MATERIALIZED VIEW m AS TABLE t");
    db.exec("CREATE UNIQUE INDEX ON m (id); UPDATE t SET k = -1");
    db.exec("PREPARE everything AS TABLE s; SET braid.on_fallback = error");
    for (const SerialWrite& write : serial_writes) {
        BOOST_TEST_CONTEXT(write.statement) {
            db.exec(compose("BEGIN; {}", write.statement));
            BOOST_TEST(latest("command, target, rows, worker_rows, writers") == compose("{}|0|1", write.record));
            BOOST_TEST(contains(latest("fallback_reasons"), write.reason), latest("fallback_reasons"));
            db.exec("ROLLBACK; BEGIN; SET LOCAL braid.fallback_scope = 'all'");
            const Outcome outcome = db.try_exec(write.statement);
            BOOST_TEST(outcome.sqlstate == "0A000");
            BOOST_TEST(contains(outcome.message, write.reason), outcome.message);
            db.exec("ROLLBACK");
        }
    }
    db.exec("SET braid.fallback_scope = 'all'; UPDATE t SET k = 1 WHERE id < 100; INSERT INTO t TABLE s");
    db.exec(
        "SET max_parallel_workers = 0; INSERT INTO log SELECT count(*) FROM t; SET braid.enable_write = off; DELETE "
        "FROM t");
    BOOST_TEST(contains(latest("fallback_reasons"), "braid.enable_write is off"));
}

BOOST_AUTO_TEST_CASE(last_write_ignores_the_commands_that_it_never_covered) {
    db.exec("INSERT INTO t TABLE s; UPDATE t SET k = 1 WHERE id < 9000; CREATE TABLE c AS TABLE t LIMIT 5000");
    check_workers_wrote(db, rows);
}

BOOST_AUTO_TEST_CASE(write_from_a_rule_is_counted) {
    db.exec("CREATE RULE twice AS ON INSERT TO t DO ALSO INSERT INTO log VALUES (NEW.id); INSERT INTO t TABLE s");
    BOOST_TEST(latest("target, rows, worker_rows") == "log|120000|120000");
}

BOOST_AUTO_TEST_CASE(copy_is_credited_to_its_table_though_a_trigger_changes_the_search_path) {
    db.exec(R"(
        CREATE FUNCTION wander() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN SET LOCAL search_path = pg_catalog; RETURN NULL; END';
        CREATE TRIGGER wander AFTER INSERT ON log EXECUTE FUNCTION wander(); SET braid.enable_write = off)");
    db.exec("COPY log FROM PROGRAM 'seq 5000'");
    BOOST_TEST(latest("command, target, rows") == "COPY|log|5000");
}

BOOST_AUTO_TEST_CASE(log_goes_to_the_server_alone) {
    db.exec("SET braid.on_fallback = log; SET client_min_messages = log; INSERT INTO t SELECT * FROM s FOR SHARE");
    BOOST_TEST(db.take_notices().empty());
    BOOST_TEST(contains(cluster->take_new_log(), "LOG:  cannot write to t in parallel"));
    BOOST_TEST(contains(latest("fallback_reasons"), "FOR SHARE"));
}

BOOST_AUTO_TEST_CASE(session_keeps_its_own_last_32) {
    db.exec("SET braid.force = on; INSERT INTO log VALUES (0)");
    const std::int64_t first = std::stoll(latest("id"));
    for (int i = 0; i < 40; ++i) db.exec("UPDATE log SET n = n + 1");
    BOOST_TEST(result_text(db.exec("SELECT count(*), min(id), max(id) FROM braid.recent_writes")) ==
               compose("32|{}|{}", first + 9, first + 40));
    Connection other = connect();
    BOOST_TEST(count_rows(other, "braid.recent_writes") == 0);
}

BOOST_AUTO_TEST_CASE(totals_cover_all_sessions_and_only_tables_that_the_role_may_see) {
    db.exec(
        "INSERT INTO t TABLE s; CREATE TEMP TABLE scratch AS TABLE s; CREATE TABLE gone AS TABLE s; DROP TABLE gone");
    connect().exec("INSERT INTO t SELECT * FROM s FOR SHARE; DELETE FROM t WHERE id <= 5000");
    BOOST_TEST(stats(db) == "t|DELETE|1|0|10000|0|0\nt|INSERT|2|1|240000|120000|1");

    db.exec("CREATE ROLE onlooker LOGIN");
    {
        Connection onlooker = connect("onlooker");
        BOOST_TEST(stats(onlooker).empty());
        db.exec("GRANT SELECT (id) ON t TO onlooker");
        BOOST_TEST(stats(onlooker) == stats(db));
        BOOST_TEST(onlooker.try_exec("SELECT braid.reset_write_stats()").sqlstate == "42501");
    }
    db.exec("DROP OWNED BY onlooker; DROP ROLE onlooker; SELECT braid.reset_write_stats()");
    BOOST_TEST(stats(db).empty());
}

BOOST_AUTO_TEST_CASE(full_table_of_totals_forgets_the_oldest_and_long_reasons_are_cut) {
    db.exec(R"(
        SET braid.force = on;
        DO $$BEGIN FOR n IN 1..1030 LOOP EXECUTE format('CREATE TABLE c%s AS SELECT 1', n); END LOOP; END$$)");
    BOOST_TEST(result_text(db.exec("SELECT count(*), min(substr(target::text, 2)::int) FROM braid.write_stats")) ==
               "1024|7");

    for (int n = 0; n < 12; ++n) {
        db.exec(compose(R"(CREATE FUNCTION "éééééééééééééééééééé{}"(int) RETURNS bool LANGUAGE plpgsql AS
                               $$BEGIN EXECUTE 'SELECT'; RETURN true; END$$;
                           ALTER TABLE t ADD CHECK ("éééééééééééééééééééé{}"(k)))",
                        n, n));
    }
    db.exec("INSERT INTO t SELECT * FROM s LIMIT 2");
    BOOST_TEST(db.boolean(R"(
        SELECT cardinality(fallback_reasons) = 12 AND cardinality(last_fallback_reasons) BETWEEN 2 AND 11
               AND array_to_string(fallback_reasons, '|') ^@ array_to_string(last_fallback_reasons, '|')
        FROM braid.recent_writes JOIN braid.write_stats USING (target) WHERE target = 't'::regclass)"));
}

BOOST_AUTO_TEST_SUITE_END()
