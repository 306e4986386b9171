// Loads that work on stock, and that a careless parallel one would refuse or get wrong.
#include "fixtures/checks.hpp"
#include "fixtures/unforced.hpp"

BOOST_FIXTURE_TEST_SUITE(refusals, Unforced)

BOOST_AUTO_TEST_CASE(sub_query_that_stock_never_runs_raises_nothing) {
    db.exec(R"(
        CREATE TABLE t (id bigint, k int);
        CREATE VIEW s_view AS SELECT id, k FROM s WHERE NOT (id < 0 AND k = (SELECT k FROM s));
        CREATE FUNCTION inlined() RETURNS SETOF t STABLE PARALLEL SAFE LANGUAGE sql AS
            'SELECT id, k FROM s WHERE id > 0 OR k = (SELECT k FROM s)')");
    for (const char* query : {
             "SELECT id, k FROM s WHERE id > 0 OR k = (SELECT k FROM s WHERE id < 3)",
             "SELECT id, CASE WHEN id > 0 THEN k ELSE (SELECT k FROM s) END FROM s",
             "SELECT id, k FROM s WHERE id > 0 OR (id, k) = (SELECT id, k FROM s)",
             "SELECT id, k FROM s WHERE id > 0 OR EXISTS (SELECT FROM s WHERE 1 / k = 7)",
             "SELECT id, k FROM s WHERE id > 0 OR k = (SELECT max(v::int) FROM s)",
             "SELECT id, k FROM s WHERE id > 0 OR k = (SELECT k FROM s) ORDER BY v",
             "WITH c AS (SELECT 1 / k AS x FROM s) SELECT id, k FROM s WHERE id > 0 OR k = (SELECT max(x) FROM c)",
             "TABLE s_view",
             "SELECT * FROM inlined() WHERE id <> (SELECT max(k) FROM s)",
         }) {
        in_parallel_as_stock(compose("INSERT INTO t {}", query), "BEGIN; SET LOCAL parallel_tuple_cost = 0");
    }
    if (db.major_version() >= 18) {
        db.exec("CREATE TABLE zero (n int, inverse int GENERATED ALWAYS AS (1 / n)); INSERT INTO zero VALUES (0)");
        in_parallel_as_stock("INSERT INTO t SELECT id, k FROM s WHERE id > 0 OR k = (SELECT max(inverse) FROM zero)");
    }
    const char* no_rows = "INSERT INTO t SELECT id, (SELECT 1 / count(*) FROM s WHERE k > 9) FROM s WHERE md5(v) = v";
    BOOST_TEST(as_stock(no_rows).verdict == "INSERT 0 0");
}

BOOST_AUTO_TEST_CASE(sub_query_that_cannot_fail_keeps_the_partial_source) {
    db.exec("CREATE TABLE t (id bigint, k int); INSERT INTO t VALUES (10)");
    for (const char* bound : {"(SELECT max(id) FROM t)", "coalesce((SELECT max(id) FROM t WHERE k IS NULL), 0)",
                              "(SELECT id FROM t ORDER BY id LIMIT 1)"}) {
        const std::string load = compose("INSERT INTO t SELECT id, k FROM s WHERE id > {}", bound);
        const std::string start = "BEGIN; SET LOCAL parallel_setup_cost = 100";
        in_parallel_as_stock(load, start);
        db.exec(start);
        BOOST_TEST(contains(plan_of(load), "Source: partial"), plan_of(load));
        db.exec("ROLLBACK");
    }
}

BOOST_AUTO_TEST_CASE(row_past_a_limit_raises_nothing) {
    db.exec("CREATE TABLE t (id bigint, k int); SET parallel_tuple_cost = 0; SET parallel_setup_cost = 0");
    in_parallel_as_stock("INSERT INTO t SELECT id, 1 / (id - 100001) FROM s WHERE md5(v) <> v LIMIT 100000");

    db.exec(R"(
        CREATE INDEX ON s (id); SET random_page_cost = 1; SET min_parallel_index_scan_size = 0;
        CREATE FUNCTION slow(bigint) RETURNS bool IMMUTABLE PARALLEL SAFE COST 1000 LANGUAGE plpgsql AS
            'BEGIN RETURN 1 / ($1 - 60010) < 5; END')");
    for (const char* query : {
             "SELECT id, k FROM s WHERE slow(id) ORDER BY id LIMIT 60000",
             "SELECT id, k FROM (SELECT *, row_number() OVER (ORDER BY id) n FROM s WHERE slow(id)) r WHERE n <= 60000",
             "SELECT id, k FROM (SELECT * FROM s WHERE slow(id)) r LIMIT 60000",
         }) {
        BOOST_TEST(as_stock(compose("INSERT INTO t {}", query)).verdict == "INSERT 0 60000");
    }
}

BOOST_AUTO_TEST_CASE(workers_that_refuse_a_setting_leave_the_load_to_the_leader) {
    db.exec("CREATE TABLE t (id bigint, k int, v text); CREATE INDEX ON t (v)");
    Connection other = connect();
    db.exec("CREATE TEXT SEARCH CONFIGURATION gone (COPY = english); SET default_text_search_config = 'public.gone'");
    other.exec("DROP TEXT SEARCH CONFIGURATION gone");
    for (const char* setting : {"parallel_leader_participation = on", "parallel_leader_participation = off",
                                "braid.write_routing = pinned"}) {
        for (const std::string& load : {copy_numbers("t (id)"), std::string("INSERT INTO t TABLE s"),
                                        std::string("INSERT INTO t SELECT * FROM s ORDER BY v")}) {
            const Result result =
                as_stock(load, compose("BEGIN; SET LOCAL parallel_tuple_cost = 0; SET LOCAL {}; TRUNCATE t", setting));
            BOOST_TEST(contains(result.verdict, "0000"), result.message);
            BOOST_TEST(result.worker_rows == 0);
        }
    }
    BOOST_TEST(contains(cluster->log(), "\"default_text_search_config\""));
    db.exec("RESET default_text_search_config");
    in_parallel_as_stock("INSERT INTO t TABLE s");
}

BOOST_AUTO_TEST_CASE(returned_values_outlive_the_target) {
    db.exec(R"(
        CREATE TABLE t (id bigint, v text); ALTER TABLE t ALTER v SET STORAGE EXTERNAL;
        CREATE FUNCTION load_and_empty() RETURNS TABLE (v text, whole t) LANGUAGE plpgsql AS $$ BEGIN
            RETURN QUERY INSERT INTO t SELECT id, repeat(s.v, CASE WHEN id % 1000 = 0 THEN 200 ELSE 1 END) FROM s
                RETURNING t.v, t;
            TRUNCATE t;
        END $$;
        SET parallel_leader_participation = off)");
    const std::string returned = "(SELECT * FROM load_and_empty())";
    const std::string expected = on_stock(db, [&] { return checksum(db, returned); });
    BOOST_TEST(checksum(db, returned) == expected);
    check_workers_wrote(db, rows);
}

BOOST_AUTO_TEST_CASE(partition_may_generate_a_column_that_its_parent_requires) {
    if (db.major_version() > 15) return;  // Later versions refuse such a partition.
    db.exec(R"(
        CREATE TABLE t (a int, b int NOT NULL CONSTRAINT small CHECK (b < 400001)) PARTITION BY RANGE (a);
        CREATE TABLE t1 (a int, b int NOT NULL GENERATED ALWAYS AS (a * 2) STORED CONSTRAINT small CHECK (b < 400001));
        ALTER TABLE t ATTACH PARTITION t1 FOR VALUES FROM (0) TO (1000000))");
    in_parallel_as_stock(copy_numbers("t (a)"));
    BOOST_TEST(as_stock("COPY t (a) FROM PROGRAM 'seq 1 200001'").verdict == "23514");
}

BOOST_AUTO_TEST_CASE(load_runs_in_a_deferred_trigger_at_commit) {
    db.exec(R"(
        CREATE TABLE t (id bigint PRIMARY KEY); CREATE TABLE cue (repeats int);
        CREATE FUNCTION reload() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            TRUNCATE t;
            INSERT INTO t SELECT id FROM s UNION ALL SELECT generate_series(1, NEW.repeats);
            RETURN NULL;
        END $$;
        CREATE CONSTRAINT TRIGGER reload AFTER INSERT ON cue INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION reload();
        SET parallel_leader_participation = off; SET client_min_messages = debug2)");
    db.exec("BEGIN; INSERT INTO cue VALUES (0)");
    db.exec("COMMIT");
    BOOST_TEST(contains(join(db.take_notices()), "workers wrote 1"));
    db.exec("RESET client_min_messages; BEGIN; INSERT INTO cue VALUES (1)");
    BOOST_TEST(db.try_exec("COMMIT").sqlstate == "23505");
    check_holds(db, "t", "(SELECT id FROM s)");
}

BOOST_AUTO_TEST_CASE(functions_see_frozen_rows_as_on_stock) {
    db.exec(R"(
        CREATE TABLE t (k int, pad text); CREATE INDEX ON t (k);
        CREATE FUNCTION skip_known() RETURNS trigger STABLE LANGUAGE plpgsql AS
            $$BEGIN RETURN CASE WHEN NOT EXISTS (SELECT FROM t WHERE k = NEW.k) THEN NEW END; END$$;
        CREATE FUNCTION is_known(int) RETURNS bool STABLE PARALLEL SAFE LANGUAGE sql AS
            'SELECT EXISTS (SELECT FROM t WHERE k = $1)';
        CREATE FUNCTION is_small(int) RETURNS bool IMMUTABLE PARALLEL SAFE LANGUAGE sql AS 'SELECT $1 < 100')");
    const std::string load =
        R"(COPY t FROM PROGRAM $$seq 1 12000 | awk '{ printf "%d\t%0100d\n", $1 % 100, 0 }'$$ (FREEZE))";
    const std::string start = "BEGIN; TRUNCATE t; SET LOCAL braid.on_fallback = log";
    const Result triggered =
        as_stock(load, start + "; CREATE TRIGGER skip BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION skip_known()");
    BOOST_TEST(triggered.verdict == "COPY 100");
    BOOST_TEST(contains(triggered.fallback_reasons, "FREEZE"));
    BOOST_TEST(contains(as_stock(load + " WHERE NOT is_known(k)", start).fallback_reasons, "FREEZE"));
    in_parallel_as_stock(load + " WHERE is_small(k)", start);
}

BOOST_AUTO_TEST_CASE(reload_runs_an_operator_class_as_the_user_who_loads) {
    db.exec(R"(
        CREATE FUNCTION fold(text) RETURNS text IMMUTABLE PARALLEL SAFE LANGUAGE sql AS 'SELECT lower($1)';
        CREATE FUNCTION compare(text, text) RETURNS int IMMUTABLE PARALLEL SAFE LANGUAGE plpgsql AS $$ BEGIN
            ASSERT current_user = 'pg_monitor';
            RETURN bttextcmp(fold($1), fold($2));
        END $$;
        CREATE OPERATOR CLASS folding FOR TYPE text USING btree AS OPERATOR 1 <, OPERATOR 3 =,
            FUNCTION 1 compare(text, text);
        CREATE TABLE t (v text); CREATE INDEX ON t (v folding); GRANT ALL ON t, s TO pg_monitor)");
    db.exec("BEGIN; SET LOCAL ROLE pg_monitor; TRUNCATE t; SET LOCAL parallel_leader_participation = off");
    db.exec("SET LOCAL parallel_setup_cost = 100");
    const std::string file = db.text("SELECT pg_relation_filenode('t_v_idx')");
    load_in_parallel(db, "INSERT INTO t SELECT to_char(id, '000000') FROM s WHERE id <= 60000", 60'000);
    BOOST_TEST(db.text("SELECT pg_relation_filenode('t_v_idx')") != file);
}

BOOST_AUTO_TEST_CASE(reload_needs_no_temporary_files) {
    db.exec("CREATE TABLE t (id bigint PRIMARY KEY, k int UNIQUE)");
    db.exec("BEGIN; SET LOCAL temp_file_limit = '100kB'; SET LOCAL maintenance_work_mem = '1MB'; TRUNCATE t");
    db.exec("SET LOCAL parallel_leader_participation = off");
    BOOST_TEST(db.exec(copy_numbers("t (id)")).tag == "COPY 200000");
    check_workers_wrote(db, 200'000);
    db.exec("COMMIT");
    check_holds(db, "t", "(SELECT generate_series(1, 200000), NULL::int)");
}

BOOST_AUTO_TEST_CASE(random_source_of_a_merge_is_computed_once) {
    db.exec("CREATE TABLE t AS SELECT id, NULL::uuid AS batch FROM s; ANALYZE t; SET braid.force = on");
    db.exec("SET braid.max_writers = 3; SET min_parallel_table_scan_size = 0");
    db.exec(R"(
        MERGE INTO t USING (SELECT g, gen_random_uuid() AS b FROM generate_series(0, 9) g) s ON id % 10 = g
        WHEN MATCHED THEN UPDATE SET batch = b)");
    BOOST_TEST(db.integer("SELECT worker_rows FROM braid.last_write()") > 0);
    BOOST_TEST(db.integer("SELECT count(DISTINCT batch) FROM t") == 10);
}

BOOST_AUTO_TEST_CASE(function_that_is_never_called_creates_no_setting) {
    db.exec(R"(
        CREATE TABLE t (id bigint, who text);
        CREATE FUNCTION rare(bigint) RETURNS bigint LANGUAGE plpgsql SET app.who = admin AS 'BEGIN RETURN $1; END')");
    db = connect_forced();
    db.exec("INSERT INTO t SELECT CASE WHEN id < 0 THEN rare(id) END, current_setting('app.who', true) FROM s");
    check_workers_wrote(db, count_rows(db, "s"));
    BOOST_TEST(count_rows(db, "t WHERE who IS NOT NULL") == 0);
}

BOOST_AUTO_TEST_CASE(temporary_table_that_is_never_read_lets_the_transaction_be_prepared) {
    cluster->restart({{"max_prepared_transactions", "1"}});
    db = connect();
    db.exec(R"(
        CREATE TABLE t (id bigint); CREATE TEMP TABLE own (n bigint);
        CREATE FUNCTION f(bigint) RETURNS bigint LANGUAGE plpgsql AS
            'BEGIN IF $1 < 0 THEN RETURN (TABLE own); END IF; RETURN $1; END')");
    db.exec("BEGIN; INSERT INTO t SELECT f(id) FROM s; PREPARE TRANSACTION 'load'");
    db.exec("SET lock_timeout = '10s'; DROP TABLE own");
    db.exec("COMMIT PREPARED 'load'");
    check_holds(db, "t", "(SELECT id FROM s)");
}

BOOST_AUTO_TEST_CASE(trigger_is_proved_with_the_row_types_of_each_search_path) {
    db.exec(R"(
        CREATE SCHEMA a CREATE TABLE options (x int) CREATE TABLE t (id bigint);
        CREATE SCHEMA b CREATE TABLE options (x int, y int) CREATE TABLE t (id bigint);
        CREATE TABLE audit (y int);
        CREATE FUNCTION note(int) RETURNS void LANGUAGE sql AS 'INSERT INTO public.audit VALUES ($1)';
        SET search_path = a, public;
        CREATE FUNCTION public.watch() RETURNS trigger LANGUAGE plpgsql AS $$ DECLARE o options%ROWTYPE; BEGIN
            IF TG_TABLE_SCHEMA = 'b' AND NEW.id = 90000 THEN PERFORM note(o.y); END IF;
            RETURN NEW;
        END $$;
        CREATE TRIGGER watch BEFORE INSERT ON a.t FOR EACH ROW EXECUTE FUNCTION watch();
        CREATE TRIGGER watch BEFORE INSERT ON b.t FOR EACH ROW EXECUTE FUNCTION watch())");
    load_in_parallel(db, "INSERT INTO t SELECT id FROM s", count_rows(db, "s"));
    db.exec("SET search_path = b, public; INSERT INTO t SELECT id FROM s");
    BOOST_TEST(count_rows(db, "audit") == 1);
}

BOOST_AUTO_TEST_SUITE_END()
