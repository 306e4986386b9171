// BraidExchange and BraidHashJoin: when they are chosen, what they take, and what they leave behind.
#include "fixtures/checks.hpp"
#include "fixtures/exchanging.hpp"
#include "fixtures/explained_insert.hpp"
#include "fixtures/fixture.hpp"
#include "fixtures/pause.hpp"
#include "fixtures/tables.hpp"

namespace {

const std::string grouped = "SELECT count(*), sum(n) FROM (SELECT v, count(*) n FROM s GROUP BY v) groups";

}  // namespace

BOOST_FIXTURE_TEST_SUITE(exchange, Exchanging)

BOOST_AUTO_TEST_CASE(cost_picks_it_for_many_groups_and_distinct_values_but_not_for_few_groups_or_a_small_join) {
    db.exec("DROP TABLE s; CREATE TABLE kinds AS SELECT generate_series(0, 3) k; ANALYZE kinds");
    create_source(db, 400'000);
    stop_forcing(db);
    check_same_as_stock(grouped);
    check_same_as_stock("SELECT k, count(DISTINCT v), count(DISTINCT id) FROM s GROUP BY k");
    check_same_as_stock("SELECT count(DISTINCT v) FROM s");
    for (const char* query : {"SELECT k, count(*) FROM s GROUP BY k", "SELECT count(*) FROM s JOIN kinds USING (k)"}) {
        BOOST_TEST(!contains(plan_of(query), "BraidExchange"), query);
    }
}

BOOST_AUTO_TEST_CASE(cost_picks_it_for_several_distinct_values_grouping_sets_and_set_operations) {
    db.exec("DROP TABLE s");
    create_source(db, 400'000);
    stop_forcing(db);
    for (const char* query : {
             "SELECT count(DISTINCT v), count(DISTINCT id / 2), count(*), sum(id) FROM s",
             "SELECT k, id % 30000, grouping(k), sum(id) FROM s GROUP BY ROLLUP (k, id % 30000)",
             "SELECT k, id % 3, avg(id) FROM s GROUP BY CUBE (k, id % 3)",
             "SELECT count(*) FROM (SELECT id, k FROM s UNION SELECT id * 2, k FROM s) both_",
             "SELECT count(*) FROM (SELECT id, v FROM s EXCEPT ALL SELECT id, v FROM s WHERE k = 1) rest",
             "SELECT count(*) FROM (SELECT v FROM s INTERSECT SELECT upper(v) FROM s) common",
             "WITH g AS MATERIALIZED (SELECT v, count(*) n FROM s GROUP BY v) SELECT max(n) FROM g",
         }) {
        check_same_as_stock(query);
    }
}

BOOST_AUTO_TEST_CASE(cost_picks_it_for_a_difference_whose_hash_table_outgrows_the_cache) {
    db.exec("CREATE TABLE pairs AS SELECT g::bigint % 400000 a, g % 32 b FROM generate_series(1, 1500000) g");
    db.exec("CREATE TABLE fewer AS SELECT * FROM pairs WHERE a % 3 = 0; ANALYZE pairs, fewer");
    stop_forcing(db);
    db.exec("SET work_mem = '64MB'");
    check_same_as_stock("SELECT count(*) FROM (TABLE pairs EXCEPT TABLE fewer) rest");
}

BOOST_AUTO_TEST_CASE(rescanned_source_is_read_once_when_the_exchange_is_bypassed) {
    stop_forcing(db);
    db.exec("SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0");
    db.exec("SET max_parallel_workers = 0; SET work_mem = '256kB'");
    const std::string query =
        R"(SELECT sum((SELECT max(n + g) FROM (SELECT count(*) n FROM s GROUP BY ROLLUP (id % 7)) z))
                                 FROM generate_series(1, 3) g)";
    BOOST_TEST(contains(plan_of(query), "BraidExchange"));
    BOOST_TEST(db.integer(query) == 180'006);
}

BOOST_AUTO_TEST_CASE(grouping_function_goes_with_several_distinct_values) {
    stop_forcing(db);
    db.exec("SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0");
    db.exec("SET enable_sort = off");
    BOOST_TEST(db.column("SELECT grouping(k), count(DISTINCT v), count(DISTINCT id) FROM s GROUP BY k").size() == 4U);
}

BOOST_AUTO_TEST_CASE(shapes_that_it_cannot_serve_keep_the_stock_plan) {
    for (const char* query : {
             "SELECT k, id, count(*) FROM s GROUP BY GROUPING SETS (k, id, k)",
             "SELECT k, count(DISTINCT id) FROM s GROUP BY ROLLUP (k)",
             "SELECT k::money FROM s UNION SELECT id::money FROM s",
             "SELECT rank() OVER (ORDER BY id) FROM s",
             "SELECT rank() OVER (PARTITION BY k), rank() OVER (PARTITION BY v) FROM s",
             "SELECT array_agg(DISTINCT k) FROM s",
             "SELECT count(*) FROM s GROUP BY k::money",
             "SELECT k, gen_random_uuid(), gen_random_uuid() FROM s GROUP BY k",
             "SELECT sum(pg_backend_pid() + id) OVER (PARTITION BY k) FROM s",
             "SELECT count(DISTINCT 1 / k) FILTER (WHERE k > 0) FROM s",
             "SELECT * FROM s WHERE id NOT IN (SELECT k FROM s)",
         }) {
        BOOST_TEST(!contains(plan_of(query), "BraidExchange"), query);
    }
}

BOOST_AUTO_TEST_CASE(workers_get_the_bound_of_a_window_from_a_sub_query) {
    db.exec("DROP TABLE s; CREATE TABLE options AS SELECT 3 AS number, '3' AS word; ANALYZE options");
    create_source(db, 400'000, "id % 20000");
    stop_forcing(db);
    for (const char* with_leader : {"on", "off"}) {
        db.exec(compose("SET parallel_leader_participation = {}", with_leader));
        for (const char* bound : {"(SELECT number FROM options LIMIT 1)", "(SELECT max(word) FROM options)::int"}) {
            const std::string query = compose(
                "SELECT count(*) FROM (SELECT row_number() OVER (PARTITION BY k ORDER BY v) n FROM s) r WHERE n <= {}",
                bound);
            check_same_as_stock(query);
            BOOST_TEST(db.integer(query) == 60'000);
        }
    }
    BOOST_TEST(
        count_rows(
            db,
            "(SELECT rank() OVER (PARTITION BY k ORDER BY v) n FROM s) r WHERE n <= (SELECT number FROM options)") ==
        60'000);
}

BOOST_AUTO_TEST_CASE(sub_query_behind_a_condition_runs_only_if_stock_runs_it) {
    for (const char* query : {
             "SELECT CASE WHEN rank() OVER (PARTITION BY v ORDER BY id) > 1 THEN (SELECT k FROM s) END FROM s",
             "SELECT coalesce(count(*), (SELECT k FROM s)) FROM s GROUP BY v",
             "SELECT FROM s GROUP BY v HAVING count(*) = 1 OR min(k) = (SELECT k FROM s)",
         }) {
        BOOST_TEST(db.try_exec(query).tag == "SELECT 60000", query);
    }
    for (const char* query : {
             "SELECT max(k) + (SELECT k FROM s) FROM s GROUP BY v HAVING max(k) < 0",
             "SELECT (SELECT k FROM s) + rank() OVER (PARTITION BY v ORDER BY id) FROM s WHERE md5(v) = v",
         }) {
        BOOST_TEST(db.try_exec(query).tag == "SELECT 0", query);
    }
}

BOOST_AUTO_TEST_CASE(estimate_of_the_groups_is_the_same_as_on_stock) {
    const std::string query = "SELECT k, id / 1000 FROM s GROUP BY 1, 2 HAVING count(*) > 1";
    const std::int64_t estimate = reported(query, "Plan Rows");
    BOOST_TEST(contains(plan_of(query), "BraidExchange"));
    db.exec("SET braid.enable_exchange = off");
    BOOST_TEST(estimate == reported(query, "Plan Rows"));
}

BOOST_AUTO_TEST_CASE(keys_hash_as_a_nondeterministic_collation_compares) {
    if (!db.try_exec("CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level1', deterministic = false)")
             .ok()) {
        BOOST_TEST(db.boolean("SELECT NOT EXISTS (SELECT FROM pg_collation WHERE collname = 'und-x-icu')"));
        return;
    }
    db.exec(
        "CREATE TABLE words AS SELECT CASE k WHEN 0 THEN upper(left(v, 2)) ELSE left(v, 2) END COLLATE blind w FROM s");
    check_same_as_stock("SELECT count(*) FROM words GROUP BY w");
    check_same_as_stock("SELECT count(DISTINCT w) FROM words");
}

BOOST_AUTO_TEST_CASE(rows_stay_in_memory_until_it_is_full_and_then_spill_within_the_file_limit) {
    db.exec("SET work_mem = '64kB'; SET hash_mem_multiplier = 1; SET max_parallel_workers_per_gather = 2");
    BOOST_TEST(reported("SELECT DISTINCT k FROM s WHERE id < 100", "Spilled Bytes") == 0);
    BOOST_TEST(reported(grouped, "Spilled Bytes") > 1'500'000);
    BOOST_TEST(reported(grouped, "Peak Memory Bytes") <= 3 * (128 + 64) * 1024);
    check_same_as_stock(grouped);

    db.exec("SET temp_file_limit = '100kB'");
    BOOST_TEST(db.try_exec(grouped).sqlstate == "53400");
    BOOST_TEST(!has_temporary_files());
}

BOOST_AUTO_TEST_CASE(duplicates_are_dropped_however_they_are_stored_and_in_several_passes) {
    db.exec(R"(
        CREATE TABLE texts (v text);
        INSERT INTO texts SELECT repeat(v, CASE WHEN id % 5000 = 0 THEN 4000 ELSE 1 END) FROM s;
        ALTER TABLE texts ALTER v SET STORAGE external;
        INSERT INTO texts SELECT v || '' FROM texts;
        ANALYZE texts; SET work_mem = '64kB')");
    const std::string query = "SELECT count(DISTINCT v), min(DISTINCT v) FROM texts";
    BOOST_TEST(contains(plan_of(query), "Drops Duplicates"));
    check_same_as_stock(query);
    BOOST_TEST(!contains(plan_of("SELECT count(DISTINCT v::bpchar) FROM texts"), "Drops Duplicates"));
}

// There are ties, NULLs, equal keys with other bytes, rows too long for a piece, and keys with no hash function.
BOOST_AUTO_TEST_CASE(later_rows_are_dropped_only_where_the_first_of_each_group_are_all_that_is_wanted) {
    db.exec(R"(
        CREATE TABLE events AS
        SELECT id, round(nullif(id % 4999, 7), k) AS account, nullif(id / 7 % 5, 3) AS day, (id % 2)::money AS price,
               repeat(v, CASE WHEN id % 3000 = 0 THEN 50 ELSE 1 + k END) AS note FROM s;
        ANALYZE events)");
    const auto ranked = [](const std::string& calls, const std::string& window, const std::string& condition) {
        return compose("SELECT * FROM (SELECT id, note, {} FROM events WINDOW w AS (PARTITION BY {})) r WHERE {}",
                       calls, window, condition);
    };
    for (const char* memory : {"4MB", "64kB"}) {
        db.exec(compose("SET work_mem = '{}'", memory));
        for (const std::string& query : {
                 ranked("row_number() OVER w n", "account ORDER BY day DESC, id", "n = 1"),
                 ranked("row_number() OVER w n", "account ORDER BY repeat(note, 20) COLLATE \"C\"", "1 >= n"),
                 ranked("rank() OVER w n, dense_rank() OVER w d", "account ORDER BY day NULLS FIRST", "n < 2"),
                 ranked("dense_rank() OVER w n", "day, account::money, price ORDER BY id / 20000", "n <= 1"),
                 std::string("SELECT DISTINCT ON (account, day) id FROM events ORDER BY day, account DESC, note"),
             }) {
            BOOST_TEST(contains(plan_of(query), "Drops Later Rows"), plan_of(query));
            check_same_as_stock(query);
        }
    }
    for (const std::string& query : {
             ranked("row_number() OVER w n", "account ORDER BY id", "n = 2"),
             ranked("rank() OVER w n", "account ORDER BY day", "n > 1"),
             ranked("row_number() OVER w n, lead(id) OVER w", "account ORDER BY id", "n = 1"),
             ranked("row_number() OVER w n, count(*) OVER (PARTITION BY account)", "account ORDER BY id", "n = 1"),
             ranked("rank() OVER w n, rank() OVER (PARTITION BY account ORDER BY day) m", "account ORDER BY id",
                    "n = 1"),
             ranked("count(day) OVER w n", "account ORDER BY id", "n <= 1"),
         }) {
        BOOST_TEST(!contains(plan_of(query), "Drops Later Rows"), plan_of(query));
        check_same_as_stock(query);
    }
}

BOOST_AUTO_TEST_CASE(sort_gets_one_row_of_each_group_when_later_rows_are_dropped) {
    db.exec("SET max_parallel_workers = 0");
    const std::string plan =
        db.text("EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) SELECT DISTINCT ON (k) id FROM s ORDER BY k, id DESC");
    BOOST_TEST(db.integer(compose(R"(
        SELECT round((node ->> 'Actual Rows')::numeric * (node ->> 'Actual Loops')::numeric)
        FROM jsonb_path_query_first($plan${}$plan$, 'strict $.** ? (@."Drops Later Rows" == true)') node)",
                                  plan)) <= 6);
}

BOOST_AUTO_TEST_CASE(wide_rows_keep_their_nulls_and_expanded_values) {
    std::vector<std::string> columns{"array_append(ARRAY[k], 1) AS numbers", "v::name AS word"};
    for (int column = 0; column < 100; ++column)
        columns.push_back(compose("nullif(id % 7, {}) c{}", column % 9, column));
    check_same_as_stock("SELECT DISTINCT " + join(columns) + " FROM s WHERE id < 2000");
}

BOOST_AUTO_TEST_CASE(huge_bucket_is_split_only_where_the_join_allows) {
    db.exec("CREATE TABLE skewed AS SELECT id, CASE WHEN id % 20 = 0 THEN id ELSE 1 END AS key FROM s; ANALYZE skewed");
    db.exec("CREATE TABLE few AS SELECT id FROM s WHERE id <= 3000; ANALYZE few");
    const std::string left = "SELECT skewed.id, few.id FROM skewed LEFT JOIN few ON few.id = key";
    const std::string full = "SELECT skewed.id, few.id FROM skewed FULL JOIN few ON few.id = key";
    BOOST_TEST(reported(left, "Split Buckets") == 1);
    BOOST_TEST(reported(full, "Split Buckets") == 0);
    for (const char* memory : {"4MB", "64kB"}) {
        db.exec(compose("SET work_mem = '{}'", memory));
        check_same_as_stock("SELECT a, b FROM (" + left + ") joined (a, b)", "BraidHashJoin");
        check_same_as_stock("SELECT a, b FROM (" + full + ") joined (a, b)", "BraidHashJoin");
    }
}

BOOST_AUTO_TEST_CASE(cancel_reaches_those_who_wait_at_the_barrier_and_leaves_no_file) {
    db.exec("SET work_mem = '64kB'");
    Gate gate(*this, 59'990);
    LoadWatcher watcher(*this, db);
    db.send("SELECT v, count(*) FROM s WHERE " + gate.condition() + " GROUP BY v");
    watcher.wait_until_stalled_with_workers();
    BOOST_TEST(has_temporary_files());
    db.cancel();
    BOOST_TEST(db.wait().sqlstate == "57014");
    BOOST_TEST(!has_temporary_files());
    BOOST_TEST(watcher.worker_pids().empty());
}

// A limit on the rows of one fetch keeps a parallel plan from using shared memory at all.
BOOST_AUTO_TEST_CASE(plan_runs_without_shared_memory_a_few_rows_at_a_time) {
    db.exec(R"(SET work_mem = '64kB';
        CREATE FUNCTION groups() RETURNS SETOF bigint STABLE LANGUAGE sql SET work_mem = '64kB'
        AS 'SELECT count(*) FROM s GROUP BY v')");
    BOOST_TEST(db.integer("SELECT sum(n) FROM (SELECT groups() n) counts") == 60'000);
    db.exec("BEGIN; DECLARE walk SCROLL CURSOR FOR SELECT id FROM s GROUP BY id ORDER BY id; MOVE 100 walk");
    BOOST_TEST(db.integer("FETCH PRIOR walk") == 99);
    db.exec("COMMIT");
}

BOOST_AUTO_TEST_CASE(materialized_view_keeps_the_order_of_stocks_groups) {
    db.exec("CREATE MATERIALIZED VIEW reach AS SELECT id / 3 AS page, count(DISTINCT v) FROM s GROUP BY 1");
    db.exec("CREATE UNIQUE INDEX ON reach (page); SET braid.enable_write = off; REFRESH MATERIALIZED VIEW reach");
    BOOST_TEST(count_rows(db, "(SELECT page - lag(page) OVER (ORDER BY ctid) step FROM reach) steps WHERE step <> 1") ==
               0);
}

BOOST_AUTO_TEST_CASE(it_feeds_every_writer_of_a_load) {
    db.exec("CREATE TABLE t (v text, n bigint)");
    const std::string groups = "SELECT left(v, 3), count(*) FROM s GROUP BY 1";
    BOOST_TEST(contains(plan_of("INSERT INTO t " + groups), "BraidExchange"));
    BOOST_TEST(ExplainedInsert(db, "INSERT INTO t " + groups).text("Source") == "partial");
    check_workers_wrote(db, 4096);
    db.exec("SET braid.enable_exchange = off");
    BOOST_TEST(checksum(db, "t") == checksum(db, "(" + groups + ")"));
}

BOOST_AUTO_TEST_CASE(explain_names_the_keys_and_counts_in_every_format) {
    BOOST_TEST(contains(plan_of("SELECT DISTINCT k, upper(v) FROM s"), "Exchange Key: k, (upper(v))"));
    for (const std::string format : {"text", "json", "xml", "yaml"}) {
        const std::string plan = result_text(db.exec(compose(
            "EXPLAIN (ANALYZE, VERBOSE, FORMAT {}) SELECT a.k FROM s a JOIN s b USING (id) GROUP BY 1", format)));
        for (const char* part : {"BraidHashJoin", "BraidExchange", "Buckets", "Participant", "Spilled"}) {
            BOOST_TEST(contains(plan, part), part << " is missing from:\n" << plan);
        }
    }
    const std::string four_keys = "SELECT sum(id) OVER (PARTITION BY k) FROM s";
    BOOST_TEST(reported(four_keys, "Least Rows per Bucket") == 0);
    BOOST_TEST(reported(four_keys, "Most Rows per Bucket") % 15'000 == 0);
}

BOOST_FIXTURE_TEST_CASE(it_spills_and_joins_on_a_standby, UnsharedServer) {
    create_source(db, 20'000);
    const auto standby = cluster->make_standby();
    Connection reader = standby->connect(database);
    reader.exec("SET braid.force = on; SET work_mem = '64kB'");
    const std::string query = "SELECT count(DISTINCT a.v) FROM s a JOIN s b USING (id)";
    BOOST_TEST(contains(result_text(reader.exec("EXPLAIN " + query)), "BraidHashJoin"));
    BOOST_TEST(reader.integer(query) == 20'000);
}

BOOST_AUTO_TEST_SUITE_END()
