// BraidAppend's scheduling, with gates that hold each participant where the test needs it.
#include "fixtures/checks.hpp"
#include "fixtures/fixture.hpp"
#include "fixtures/pause.hpp"

namespace {

const std::string explain = "EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) ";
const std::string node_path = R"(strict $.** ? (@."Custom Plan Provider" == "BraidAppend"))";

struct AppendServer : Server {
    void use_workers(int workers, bool leader_too) {
        db.exec(compose("SET max_parallel_workers_per_gather = {}; SET parallel_leader_participation = {}", workers,
                        leader_too));
    }

    // Leaf k of t holds the ids from k * 100,000 + 1, and the leaves shrink from t0 on.
    void create_leaves(int leaves) {
        db.exec("SET braid.enable_write = off");  // or the rows would not be in order
        db.exec("CREATE TABLE t (id int, k int) PARTITION BY LIST (k)");
        for (int k = 0; k < leaves; ++k) {
            db.exec(compose("CREATE TABLE t{} PARTITION OF t FOR VALUES IN ({})", k, k));
            db.exec(compose("INSERT INTO t{} SELECT {} + n, {} FROM generate_series(1, {}) n", k, k * 100000, k,
                            10000 - 500 * k));
        }
        db.exec("ANALYZE t");
    }

    std::int64_t waiting_at_gates() {
        return count_rows(observer, "pg_locks WHERE locktype = 'advisory' AND NOT granted");
    }
    std::int64_t waiting_at_gate(int first_row) {
        return count_rows(observer,
                          compose("pg_locks WHERE locktype = 'advisory' AND NOT granted AND objid = {}", first_row));
    }
    std::int64_t workers() { return count_rows(observer, "pg_stat_activity WHERE backend_type = 'parallel worker'"); }

    void wait_until_held(int participants) {
        wait_until("the participants wait at gates", [&] { return !db.busy() || waiting_at_gates() == participants; });
        if (!db.busy()) BOOST_FAIL("the query ended early: " << finish());
    }

    std::string finish() {
        const Outcome outcome = db.wait();
        BOOST_TEST_REQUIRE(outcome.ok(), outcome.message);
        return outcome.rows.at(0).at(0);
    }

    // What a JSON path finds from the BraidAppend node, as a JSON array.
    std::string in_node(const std::string& plan, const std::string& path) {
        return db.text(compose("SELECT jsonb_path_query_array($plan${}$plan$, '{}{}')", plan, node_path, path));
    }
    std::string counters(const std::string& plan) {
        return in_node(plan, R"(."Participants per Subplan"[*].double())");
    }

    // Two participants enter the 8 leaves of t. One finds the row, while the other is held in a leaf with no match.
    void check_stops_early(const std::string& pattern, int wanted_id, const std::function<bool()>& finder_is_done) {
        Gate start(*this, 1);
        Gate others(*this, 2);
        db.send(explain + compose(pattern, compose("CASE WHEN NOT {} THEN false WHEN id = {} THEN true ELSE NOT {} END",
                                                   start.condition(), wanted_id, others.condition())));
        wait_until_held(2);
        start.open();
        wait_until("the row has been found", [&] { return waiting_at_gate(2) == 1 && finder_is_done(); });
        others.open();

        const std::string plan = finish();
        BOOST_TEST_INFO_SCOPE(plan);
        BOOST_TEST(in_node(plan, R"(.Plans[*]."Actual Loops" ? (@ > 0))") == "[1, 1]");
        BOOST_TEST(in_node(plan, R"(.Plans[*] ? (@."Rows Removed by Filter" > 1000).Alias)") == "[]");
    }

    bool leader_waits_for_workers() {
        return count_rows(observer, "pg_stat_activity WHERE wait_event = 'ParallelFinish'") == 1;
    }

    // One worker is held at a row of a join with a private hash table, while the other comes free.
    std::string hash_builds_with_join_held_at(int row) {
        Gate in_join(*this, row);
        Gate elsewhere(*this, 100001);
        db.send(explain + compose("SELECT count(*) FROM (SELECT id FROM t0 JOIN hashed ON id % 4000 = key WHERE {} "
                                  "UNION ALL SELECT id FROM t1 WHERE {}) branches",
                                  in_join.condition(), elsewhere.condition()));
        wait_until_held(2);
        elsewhere.open();
        wait_until("the free worker joins or quits", [&] { return waiting_at_gate(row) == 2 || workers() == 1; });
        in_join.open();
        return in_node(finish(), R"(.** ? (@."Node Type" == "Hash")."Actual Loops")");
    }

    void check_nothing_is_left() {
        wait_until("the workers are gone", [&] { return workers() == 0; });
        BOOST_TEST(count_rows(observer, "pg_locks WHERE relation = 't0'::regclass") == 0);
        BOOST_TEST(db.integer("SELECT count(*) FROM t") == 28500);
    }

    Connection observer = connect();
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(append, AppendServer)

BOOST_AUTO_TEST_CASE(five_participants_end_as_one_three_one) {
    create_leaves(3);
    db.exec(
        "CREATE INDEX ON t0 (id); ALTER TABLE t0 SET (parallel_workers = 0);"
        "CREATE INDEX ON t2 (id); ALTER TABLE t2 SET (parallel_workers = 0);"
        "ALTER TABLE t1 SET (parallel_workers = 2)");
    use_workers(4, true);
    Gate gate(*this, 1);
    db.send(explain + "SELECT sum(k) FROM t WHERE id BETWEEN 9990 AND 200010 AND " + gate.condition());
    wait_until_held(5);
    gate.open();

    const std::string plan = finish();
    BOOST_TEST(in_node(plan, R"(.Plans[*]."Node Type")") == R"(["Index Scan", "Seq Scan", "Index Scan"])");
    BOOST_TEST(counters(plan) == "[1, 3, 1]");
    BOOST_TEST(in_node(plan, R"(.Plans[*]."Actual Loops")") == "[1, 3, 1]");
}

BOOST_AUTO_TEST_CASE(a_worker_that_meets_the_limit_stops_the_other) {
    create_leaves(8);
    use_workers(2, false);
    check_stops_early("SELECT * FROM t WHERE {} LIMIT 1", 1, [&] { return workers() == 1; });
}

BOOST_AUTO_TEST_CASE(the_leader_stops_workers_under_a_limit_that_the_gather_does_not_know) {
    create_leaves(8);
    use_workers(1, true);
    check_stops_early("SELECT * FROM (SELECT * FROM t WHERE {} OFFSET 0) found WHERE random() < 2 LIMIT 1", 700001,
                      [&] { return leader_waits_for_workers(); });
}

BOOST_AUTO_TEST_CASE(no_late_joiner_repeats_a_private_hash_build) {
    create_leaves(2);
    db.exec("CREATE TABLE hashed WITH (parallel_workers = 0) AS SELECT generate_series(1, 4000) key; ANALYZE hashed");
    use_workers(2, false);
    BOOST_TEST(hash_builds_with_join_held_at(9500) == "[1]");
    BOOST_TEST(hash_builds_with_join_held_at(1000) == "[2]");
}

BOOST_AUTO_TEST_CASE(a_worker_opens_only_the_leaves_that_it_enters) {
    create_leaves(8);
    use_workers(2, false);
    Gate gate(*this, 1);
    db.send("SELECT count(*) FROM t WHERE " + gate.condition());
    wait_until_held(2);
    BOOST_TEST(count_rows(observer,
                          "pg_locks JOIN pg_stat_activity USING (pid) "
                          "WHERE backend_type = 'parallel worker' AND relation::regclass::text ~ '^t[0-9]$'") == 2);
    gate.open();
    BOOST_TEST(finish() == "66000");
}

BOOST_AUTO_TEST_CASE(small_leaves_keep_the_workers_that_stock_plans) {
    create_leaves(8);
    stop_forcing(db);
    db.exec(
        "CREATE FUNCTION costly(int) RETURNS bool LANGUAGE plpgsql PARALLEL SAFE COST 10000 AS 'BEGIN RETURN true; "
        "END'");
    use_workers(4, true);
    BOOST_TEST(contains(result_text(db.exec("EXPLAIN SELECT count(*) FROM t WHERE costly(id)")), "Workers Planned: 4"));
}

// A worker that opened either of those children would fail.
BOOST_AUTO_TEST_CASE(foreign_and_temporary_children_are_the_leaders_and_the_rest_stays_parallel) {
    stop_forcing(db);
    db.exec(compose(R"(
        CREATE EXTENSION postgres_fdw;
        CREATE SERVER self FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '{}', port '{}', dbname '{}', async_capable 'true');
        CREATE USER MAPPING FOR CURRENT_USER SERVER self OPTIONS (user 'postgres');
        CREATE TABLE archive AS SELECT -id AS id, 9 AS k FROM generate_series(1, 100) id;
        CREATE TABLE t AS SELECT id, id % 3 AS k FROM generate_series(1, 400000) id;
        CREATE FOREIGN TABLE far () INHERITS (t) SERVER self OPTIONS (table_name 'archive');
        CREATE TEMP TABLE near () INHERITS (t);
        INSERT INTO near VALUES (0, 7))",
                    PQhost(db.handle()), PQport(db.handle()), database));
    db.exec("ANALYZE t");
    const std::string query = "SELECT k, count(*), avg(id) FROM t WHERE id <> 5 GROUP BY k ORDER BY k";
    db.exec("SET braid.enable_append = off");
    const std::string expected = result_text(db.exec(query));
    db.exec("RESET braid.enable_append; PREPARE totals AS " + query);

    const std::string plan = db.text(explain + "EXECUTE totals");
    BOOST_TEST(in_node(plan, R"(."Non-partial Subplans")") == "[2]", plan);
    BOOST_TEST(contains(plan, R"("Workers Launched": 2)"));
    for (const char* setting :
         {"parallel_leader_participation = off", "max_parallel_workers = 0", "jit_above_cost = 0"}) {
        db.exec(compose("RESET ALL; SET {}", setting));
        BOOST_TEST(result_text(db.exec("EXECUTE totals")) == expected, setting);
    }
    db.exec("SET enable_material = off; SET parallel_leader_participation = off");
    BOOST_TEST(db.integer("SELECT sum(n) FROM generate_series(1, 3) LEFT JOIN (SELECT count(*) n FROM t) c ON true") ==
               1'200'303);
}

BOOST_AUTO_TEST_CASE(leaders_child_is_read_in_every_rescan) {
    stop_forcing(db);
    db.exec(R"(
        CREATE TABLE t AS SELECT generate_series(1, 20000) id;
        CREATE TEMP TABLE near () INHERITS (t);
        INSERT INTO near SELECT generate_series(1, 100);
        ANALYZE t, near;
        SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0;
        SET parallel_leader_participation = off)");
    const std::string query = "SELECT (SELECT n + g FROM (SELECT count(*) n FROM t) c) FROM generate_series(1, 3) g";
    BOOST_TEST(contains(db.text(explain + query), "BraidAppend"));
    BOOST_TEST(join(db.column(query)) == "20101, 20102, 20103");
}

BOOST_AUTO_TEST_CASE(an_error_in_any_participant_ends_the_query) {
    create_leaves(3);
    // The leader starts at the smallest leaf, and the worker at the largest.
    for (const int failing_id : {1, 200001}) {
        use_workers(1, true);
        Gate gate(*this, 1);
        db.send(compose("SELECT count(*) FROM t WHERE CASE WHEN {} THEN 1 / (id - {}) = 0 END", gate.condition(),
                        failing_id));
        wait_until_held(2);
        gate.open();
        BOOST_TEST(db.wait().sqlstate == "22012");
        check_nothing_is_left();
    }
}

BOOST_AUTO_TEST_CASE(cancelling_any_participant_ends_the_query) {
    create_leaves(3);
    use_workers(2, true);
    for (const char* column : {"pid", "leader_pid"}) {
        const Gate gate(*this, 1);
        db.send("SELECT count(*) FROM t WHERE " + gate.condition());
        wait_until_held(3);
        observer.exec(compose("SELECT pg_cancel_backend(min(pid)) FROM pg_stat_activity WHERE {} = {}", column,
                              db.backend_pid()));
        BOOST_TEST(db.wait().sqlstate == "57014");
        check_nothing_is_left();
    }
}

// A SQL function in a select list fetches row by row, so its parallel plan gets no workers and is shut down each time.
BOOST_AUTO_TEST_CASE(a_parallel_plan_fetched_in_portions_returns_every_row) {
    create_leaves(3);
    BOOST_TEST(contains(result_text(db.exec("EXPLAIN SELECT id FROM t")), "BraidAppend"));
    db.exec("CREATE FUNCTION ids() RETURNS SETOF int LANGUAGE sql STABLE AS 'SELECT id FROM t'");
    BOOST_TEST(checksum(db, "(SELECT ids() AS id)") == checksum(db, "(SELECT id FROM t)"));
}

BOOST_AUTO_TEST_CASE(workers_scan_on_a_standby) {
    create_leaves(3);
    const std::string query = "SELECT count(*), sum(id) FROM t WHERE k <> (SELECT 1)";
    const std::string expected = result_text(db.exec(query));
    const auto standby = cluster->make_standby();
    Connection replica = standby->connect(database);
    replica.exec("SET braid.force = on; SET parallel_leader_participation = off");

    BOOST_TEST(result_text(replica.exec(query)) == expected);
    const std::string plan = replica.text(explain + query);
    BOOST_TEST(in_node(plan, R"(.Plans[*] ? (@."Actual Loops" > 0)."Relation Name")") == R"(["t0", "t2"])");
    BOOST_TEST(!contains(plan, R"("Workers Launched": 0)"));
}

BOOST_AUTO_TEST_SUITE_END()
