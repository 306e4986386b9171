// Where the planner expects far too much, the exchange does not store its input.
#include "fixtures/exchanging.hpp"

namespace {

// The statistics describe distinct keys, and the table has since been given 300.
struct Overrated : Exchanging {
    Overrated() {
        stop_forcing(db);
        db.exec(R"(
            CREATE TABLE facts WITH (autovacuum_enabled = off) AS
                SELECT id, id AS key, md5(id::text) AS word FROM generate_series(1, 600000) id;
            ANALYZE facts;
            DELETE FROM facts;
            INSERT INTO facts SELECT id, id % 300, md5((id % 300)::text) FROM generate_series(1, 600000) id;
            SET jit = off)");
    }

    // With no temporary file, and with any number of workers.
    void check_stores_little(const std::string& query, const std::string& node = "BraidExchange") {
        check_same_as_stock(query, node);
        const std::string expected = checksum(db, "(" + query + ")");
        for (const char* setting : {"max_parallel_workers = 0", "parallel_leader_participation = off",
                                    "max_parallel_workers_per_gather = 4"}) {
            db.exec(compose("BEGIN; SET LOCAL temp_file_limit = 0; SET LOCAL {}", setting));
            BOOST_TEST(checksum(db, "(" + query + ")") == expected, setting << ": " << query);
            db.exec("COMMIT");
        }
    }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(wrong_estimates, Overrated)

BOOST_AUTO_TEST_CASE(few_groups_are_aggregated_before_the_exchange) {
    check_stores_little("SELECT word, count(*), avg(id) FROM facts GROUP BY word HAVING max(id) > 599800");
    check_stores_little("SELECT word, key, sum(id) FROM facts GROUP BY ROLLUP (word, key)");
}

BOOST_AUTO_TEST_CASE(many_groups_are_not_taken_for_few_because_their_rows_lie_together) {
    const std::string query = "SELECT count(*), max(n) FROM (SELECT count(*) n FROM facts GROUP BY {}) groups";
    const auto is_bypassed = [&](const std::string& key) {
        const std::string plan = result_text(db.exec("EXPLAIN ANALYZE " + compose(query, key)));
        BOOST_TEST(contains(plan, "BraidExchange"), plan);
        return contains(plan, "Bypassed");
    };
    BOOST_TEST(!is_bypassed("id / 4"));
    BOOST_TEST(is_bypassed("id / 100"));
    BOOST_TEST(is_bypassed("id % 5000"));
}

BOOST_AUTO_TEST_CASE(repeated_rows_are_dropped_before_the_exchange) {
    check_stores_little("SELECT DISTINCT word FROM facts");
    check_stores_little("SELECT count(DISTINCT word), count(DISTINCT key) FROM facts");
    check_stores_little("SELECT count(*) FROM (SELECT word FROM facts UNION SELECT upper(word) FROM facts) words");
}

BOOST_AUTO_TEST_CASE(join_with_a_small_or_empty_inner_side_leaves_the_outer_side_unstored) {
    db.exec("SET braid.force = on");
    for (const char* condition : {"id % 60000 < 20", "id % 60000 < 0"}) {
        const std::string inner = compose("(SELECT * FROM s WHERE {}) s", condition);
        for (const char* pattern : {"SELECT count(*), max(v) FROM facts JOIN {} ON key = s.id",
                                    "SELECT count(*), max(v) FROM facts LEFT JOIN {} ON key = s.id",
                                    "SELECT count(*) FROM facts WHERE NOT EXISTS (SELECT FROM {} WHERE key = s.id)"}) {
            const std::string query = compose(pattern, inner);
            // From PostgreSQL 16 on, an anti join may have its sides swapped.
            if (!contains(plan_of(query), "Right Anti Join")) {
                check_stores_little(query, "BraidHashJoin");
            }
        }
    }
}

// The hash table of the step before the exchange must not outlive a run.
BOOST_AUTO_TEST_CASE(bypass_is_chosen_anew_in_each_run) {
    db.exec("SET braid.force = on; SET enable_material = off; SET enable_hashjoin = off; SET enable_mergejoin = off");
    check_same_as_stock(
        "SELECT * FROM generate_series(1, 3) n LEFT JOIN (SELECT k, sum(id) FROM s GROUP BY k) g ON true",
        "BraidBypass");
}

BOOST_AUTO_TEST_SUITE_END()
