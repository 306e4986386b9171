#include "bench/reads.hpp"

#include <cstdlib>
#include <stdexcept>

#include "bench/database.hpp"
#include "bench/tables.hpp"

namespace bench {
namespace {

using support::Connection;

// In place of a node, for a statement that EXPLAIN does not take.
const std::string no_plan = "-";

// Rows spread evenly. Partition 0 is a little larger, so that it is the first that a worker starts, and id 1 leads it.
std::string even_table(std::int64_t rows, int partitions) {
    const std::string count = std::to_string(partitions);
    return R"(
        SELECT setseed(0.1);
        CREATE TABLE t (id bigint, p int, u bigint, ts timestamptz, v float8, note text) PARTITION BY LIST (p);
        DO $$ BEGIN FOR p IN 0..)" +
           count + R"( - 1 LOOP
            EXECUTE format('CREATE TABLE t%s PARTITION OF t FOR VALUES IN (%s)', p, p);
        END LOOP; END $$;
        SET braid.enable_write = off;
        INSERT INTO t
        SELECT g, CASE WHEN g % (10 * )" +
           count + R"() = 1 THEN 0 ELSE (hashint8(g) & 2147483647) % )" + count + R"( END,
               (random() * 1e6)::bigint, timestamptz '2026-01-01' + g * interval '1s', random() * 100, md5(g::text)
        FROM generate_series(1, )" +
           std::to_string(rows) + ") g;";
}

const std::string foreign_partition = own_server + R"(
    CREATE TABLE archive AS SELECT id, 32 AS p, u, ts, v, note FROM t LIMIT 20000;
    CREATE FOREIGN TABLE t32 PARTITION OF t FOR VALUES IN (32) SERVER self OPTIONS (table_name 'archive');)";

// An aggregate that cannot be split, over some partitions of t.
std::string indivisible(int first, int count) {
    return "SELECT count(DISTINCT u) FROM t WHERE p BETWEEN " + std::to_string(first) + " AND " +
           std::to_string(first + count - 1);
}

// Tables of their own, because a partition is scanned whole or in parts according to its own option.
std::string mixed_tables(std::int64_t rows) {
    return "CREATE TABLE t2 AS SELECT md5(g::text) AS note FROM generate_series(1, " + std::to_string(rows) + R"() g;
        CREATE TABLE t0 WITH (parallel_workers = 0) AS TABLE t2;
        CREATE TABLE t1 WITH (parallel_workers = 0) AS TABLE t2;
        CREATE VIEW t AS TABLE t0 UNION ALL TABLE t1 UNION ALL TABLE t2;)";
}

// The scan of `other` should end when the join of `facts` has built its hash table and has little left to probe.
std::string late_joiner_tables(std::int64_t rows) {
    const std::string series = " FROM generate_series(1, " + std::to_string(rows);
    return "CREATE TABLE lookup WITH (parallel_workers = 0) AS SELECT g AS id" + series + " / 2) g;" +
           "CREATE TABLE facts AS SELECT g AS id" + series + ") g;" +
           "CREATE TABLE other WITH (parallel_workers = 0) AS SELECT g AS id" + series + " * 3 / 2) g;";
}

std::vector<support::Row> sorted_rows(Connection& session, const std::string& query) {
    std::vector<support::Row> rows = session.exec(query).rows;
    std::sort(rows.begin(), rows.end());
    return rows;
}

// The 22 queries of TPC-H at scale 1, from the files that scripts/tpch.sh has made.
std::vector<ReadCase> tpch_cases(const std::filesystem::path& folder) {
    std::string setup = support::read_file(folder / "schema.sql");
    for (const char* table : {"region", "nation", "supplier", "customer", "part", "partsupp", "orders", "lineitem"}) {
        setup += std::string("COPY ") + table + " FROM '" + (folder / table).string() + ".csv' (FORMAT csv, HEADER);";
    }
    setup +=
        "ALTER TABLE supplier ADD PRIMARY KEY (s_suppkey); ALTER TABLE customer ADD PRIMARY KEY (c_custkey);"
        "ALTER TABLE part ADD PRIMARY KEY (p_partkey); ALTER TABLE partsupp ADD PRIMARY KEY (ps_partkey, ps_suppkey);"
        "ALTER TABLE orders ADD PRIMARY KEY (o_orderkey); ALTER TABLE lineitem ADD PRIMARY KEY (l_orderkey, "
        "l_linenumber);"
        "CREATE INDEX ON lineitem (l_partkey, l_suppkey); CREATE INDEX ON orders (o_custkey)";
    std::vector<ReadCase> cases;
    for (int number = 1; number <= 22; ++number) {
        const std::string name = "tpch" + std::to_string(number);
        cases.push_back({.name = name,
                         .target = 0.95,
                         .setup = setup,
                         .query = support::read_file(folder / (name + ".sql")),
                         .node = ""});
    }
    return cases;
}

void require_parallel_node(Connection& session, const ReadCase& workload) {
    const std::string plan = session.text("EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) " + workload.query);
    if (plan.find(workload.node) == std::string::npos || plan.find("\"Workers Launched\": 0") != std::string::npos) {
        throw std::runtime_error("no workers ran " + workload.node + " (is ROWS too small?)");
    }
}

}  // namespace

std::vector<ReadCase> read_cases(std::int64_t rows) {
    if (const char* folder = std::getenv("BRAID_TPCH")) return tpch_cases(folder);
    const std::string even = even_table(3 * rows, 32) + "CREATE TABLE other AS SELECT g::bigint AS id, g % 100 AS w" +
                             " FROM generate_series(1, " + std::to_string(2 * rows) + ") g;" + hot(rows) +
                             "CREATE TABLE named AS SELECT id, md5(id::text) AS name FROM other;";
    const std::string one_worker = "SET max_parallel_workers_per_gather = 1;";
    // The last digits of a sum of floats depend on the order of its terms.
    const std::string plain = "SELECT count(*), sum(v)::real FROM t";
    return {
        {.name = "plain", .target = 0.97, .setup = even, .query = plain},
        {.name = "uneven",
         .target = 1.7,
         .setup = even,
         .settings = one_worker + "SET braid.enable_exchange = off",
         .query = indivisible(0, 10) + " UNION ALL " + indivisible(10, 10) + " UNION ALL " + indivisible(20, 5) +
                  " UNION ALL " + indivisible(25, 5)},
        // On default costs the planner expects a match in every partition, and plans no Gather.
        {.name = "early_limit",
         .target = 5.0,
         .setup = even,
         .settings = "SET parallel_setup_cost = 0",
         .query = "SELECT * FROM t WHERE id = 1 LIMIT 1"},
        {.name = "distinct",
         .target = 3.0,
         .setup = even,
         .query = "SELECT p, count(DISTINCT u) FROM t GROUP BY p",
         .rival = "SELECT p, count(*) FROM (SELECT p, u FROM t GROUP BY p, u) pairs GROUP BY p",
         .node = "BraidExchange"},
        {.name = "distinct_text",
         .target = 3.0,
         .setup = even,
         .query = "SELECT count(DISTINCT note) FROM t",
         .rival = "SELECT count(*) FROM (SELECT note FROM t GROUP BY note) notes",
         .node = "BraidExchange"},
        {.name = "groups",
         .target = 2.5,
         .setup = even,
         .query =
             "SELECT count(*), sum(s)::real, max(n) FROM (SELECT u, sum(v) s, count(*) n FROM t GROUP BY u) groups",
         .node = "BraidExchange"},
        {.name = "window",
         .target = 3.0,
         .setup = even,
         .query = "SELECT count(*), sum(id) FROM (SELECT id, row_number() OVER (PARTITION BY u ORDER BY ts DESC) n"
                  " FROM t) numbered WHERE n = 1",
         .node = "BraidExchange"},
        {.name = "median",
         .target = 2.0,
         .setup = even,
         .query = "SELECT u % 10000, percentile_cont(0.5) WITHIN GROUP (ORDER BY v) FROM t GROUP BY 1",
         .node = "BraidExchange"},
        {.name = "join",
         .target = 1.3,
         .setup = even,
         .query = "SELECT count(*), sum(w) FROM t JOIN other USING (id)",
         .node = "BraidHashJoin"},
        // The planner has no statistics on the expression, so it does not see the skew coming.
        {.name = "skewed",
         .target = 0.95,
         .setup = even,
         .query = "SELECT count(*), sum(m)::real FROM (SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY v) m FROM t"
                  " GROUP BY CASE WHEN id % 20 = 0 THEN u END) groups",
         .node = "BraidExchange"},
        {.name = "two_distinct",
         .target = 2.5,
         .setup = even,
         .query = "SELECT count(DISTINCT u), count(DISTINCT note) FROM t",
         .node = "BraidExchange"},
        {.name = "rollup",
         .target = 2.0,
         .setup = even,
         .query = "SELECT count(*), sum(s)::real FROM (SELECT sum(v) s FROM t GROUP BY ROLLUP (p, u % 30000)) groups",
         .node = "BraidExchange"},
        {.name = "union",
         .target = 2.0,
         .setup = even,
         .query = "SELECT count(*) FROM (SELECT u, p FROM t UNION SELECT u, p FROM hot) pairs",
         .node = "BraidExchange"},
        {.name = "except",
         .target = 2.0,
         .setup = even,
         .query = "SELECT count(*) FROM (SELECT u, p FROM t EXCEPT SELECT u, p FROM hot) pairs",
         .node = "BraidExchange"},
        {.name = "wide_join",
         .target = 1.3,
         .setup = even,
         .query = "SELECT count(*), max(name) FROM t JOIN named USING (id)",
         .node = "BraidHashJoin"},
        // The planner takes the keys to be independent, and the filters to keep nearly all rows or 0.5% of them.
        {.name = "fewer_groups",
         .target = 0.95,
         .setup = even,
         .query = "SELECT count(*), sum(n) FROM (SELECT count(*) n FROM t GROUP BY u % 9000, u % 3) groups",
         .node = ""},
        {.name = "smaller_side",
         .target = 0.95,
         .setup = even,
         .query = "SELECT count(*), max(name) FROM t JOIN named USING (id) WHERE named.id % 100 / 99 <> 0",
         .node = ""},
        {.name = "more_rows",
         .target = 0.95,
         .setup = even,
         .query = "SELECT count(DISTINCT u) FROM t WHERE id % 2 = 0",
         .node = ""},
        {.name = "foreign_partition",
         .target = 1.6,
         .setup = even_table(3 * rows, 32) + "COMMIT;" + foreign_partition,
         .query = "SELECT count(*), max(md5(note)) FROM t"},
        {.name = "lazy_start",
         .target = 1.3,
         .setup = even_table(rows, 2000),
         .settings = "SET plan_cache_mode = force_generic_plan; PREPARE total (int) AS SELECT count(*), sum(v)::real "
                     "FROM t WHERE id > $1",
         .query = "EXECUTE total (0)"},
        {.name = "planning2000",
         .target = 0.95,
         .setup = even_table(rows, 2000),
         .query = "DO $$ BEGIN FOR i IN 1..10 LOOP EXECUTE 'EXPLAIN SELECT count(*) FROM t'; END LOOP; END $$",
         .node = no_plan},
        {.name = "plain1000", .target = 0.97, .setup = even_table(3 * rows, 1000), .query = plain},
        {.name = "planning",
         .target = 0.97,
         .setup = "CREATE TABLE t AS SELECT 1 AS a, 2 AS b",
         .query = "DO $$ BEGIN FOR i IN 1..20000 LOOP EXECUTE 'SELECT a, count(*) FROM t GROUP BY a'; END LOOP; END $$",
         .node = no_plan},
        {.name = "mixed",
         .target = 0.95,
         .setup = mixed_tables(rows),
         .settings = one_worker,
         .query = "SELECT count(*) FROM t WHERE md5(note) < '8'"},
        {.name = "late_joiner",
         .target = 0.95,
         .setup = late_joiner_tables(rows),
         .settings = one_worker,
         .query = "SELECT count(*) FROM (SELECT id FROM facts JOIN lookup USING (id)"
                  " UNION ALL SELECT id FROM other WHERE sqrt(id) + ln(id) > 0) branches"},
    };
}

ReadResult ReadRunner::measure(const ReadCase& workload) {
    if (loaded_setup_ != workload.setup) {
        loaded_setup_.reset();
        make_database(cluster_, workload.setup);
        cluster_.connect().exec("CHECKPOINT");
        loaded_setup_ = workload.setup;
    }
    Connection braid = open_session(cluster_);
    Connection stock = open_session(cluster_);
    braid.exec("RESET ALL;" + workload.settings);
    stock.exec(stock_settings(stock) + ";" + workload.settings);
    const bool times_rival = !workload.rival.empty() && !options_.quick;

    // The warm-up round.
    const std::vector<support::Row> expected = sorted_rows(stock, workload.query);
    if (sorted_rows(braid, workload.query) != expected) throw std::runtime_error("the rows differ from stock's");
    if (times_rival && sorted_rows(stock, workload.rival) != expected) {
        throw std::runtime_error("the rival's rows differ from stock's");
    }
    ReadResult result{workload, {}, {}, {}};
    if (!workload.node.empty() && workload.node != no_plan) {
        require_parallel_node(braid, workload);
    } else if (workload.node.empty() &&
               braid.text("EXPLAIN (FORMAT JSON) " + workload.query).find("Braid") == std::string::npos) {
        return result;  // The plan is stock's.
    }
    for (std::int64_t round = 0; round < options_.pairs; ++round) {
        result.stock.push_back(seconds_of([&] { stock.exec(workload.query); }));
        result.braid.push_back(seconds_of([&] { braid.exec(workload.query); }));
        if (times_rival) result.rival.push_back(seconds_of([&] { stock.exec(workload.rival); }));
    }
    return result;
}

}  // namespace bench
