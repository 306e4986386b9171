// Runs generated queries on stock and on pg_braid, with several crews, and compares the rows.
//
// BRAID_SEED gives the first seed and BRAID_QUERY_SEEDS their number. Each seed makes new tables and runs every shape.
#include "checks.hpp"
#include "fixture.hpp"

#include <algorithm>
#include <map>
#include <random>

namespace {

struct Feature {
    std::string setting;
    std::string node;
};

const Feature append{"braid.enable_append", "BraidAppend"};
const Feature exchange{"braid.enable_exchange", "BraidBuckets"};
const Feature hash_join{"braid.enable_exchange", "BraidHashJoin"};

// In a query, each $k becomes a random partition key, $id an id and $n a small count. The rows may come in any order.
struct Shape {
    const Feature& feature;
    std::string query;
    std::string settings{};
};

const std::string partitionwise = "SET enable_partitionwise_join = on; SET enable_partitionwise_aggregate = on;";
const std::string loops_only = "SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_material = off;";
const std::string tiny_memory = "SET work_mem = '64kB';";
const std::string no_hashing = "SET enable_hashagg = off;";

const std::vector<Shape> shapes{
    {exchange, "SELECT v, k, count(*), sum(id), max(note) FROM a GROUP BY v, k HAVING sum(id) > $id"},
    {exchange, "SELECT id % 500, min(note) FROM a WHERE k <> $k GROUP BY 1", tiny_memory + no_hashing},
    {exchange, "SELECT repeat(note, 1 + 700 * (id % 300 = 0)::int), count(*) FROM a GROUP BY 1", tiny_memory},
    {exchange, "SELECT count(*) FROM (SELECT FROM a GROUP BY round(v::numeric, id % 3), note < '8') groups"},
    {exchange,
     "SELECT count(*) FROM (SELECT DISTINCT (CASE WHEN id % 2 = 0 THEN -0.0 ELSE 0 END * v)::float8 FROM a) d"},
    {exchange, "SELECT DISTINCT v, left(note, 1) FROM a", tiny_memory},
    {exchange, "SELECT DISTINCT ON (v) v, id FROM a ORDER BY v, note DESC, id"},
    {exchange,
     "SELECT v, count(DISTINCT k), count(DISTINCT left(note, 2)), array_agg(id ORDER BY note) FROM a GROUP BY v"},
    {exchange,
     "SELECT v, percentile_cont(0.5) WITHIN GROUP (ORDER BY id), mode() WITHIN GROUP (ORDER BY k) FROM a GROUP BY v"},
    {exchange,
     "SELECT count(DISTINCT v), sum(DISTINCT v) + 1, avg(DISTINCT v), count(*), max(note) FROM a WHERE id > $n"},
    {exchange, "SELECT count(DISTINCT left(note, 2)) FROM a", tiny_memory},
    {exchange, "SELECT count(DISTINCT v), count(v) FROM a"},
    {exchange, "SELECT count(DISTINCT round(v::numeric, id % 3)) FROM a"},
    {exchange,
     "SELECT -k::int2, count(DISTINCT repeat(note, 1 + id % 3 * 40 + 900 * (id % 500 = 0)::int)) FROM a GROUP BY 1",
     tiny_memory},
    {exchange, "SELECT k % 2, count(DISTINCT v) * 2, avg(DISTINCT v) FROM a GROUP BY 1 ORDER BY sum(DISTINCT v)"},
    {exchange, "SELECT v, count(DISTINCT v), rank() OVER (ORDER BY max(DISTINCT v)) FROM a GROUP BY v"},
    {exchange, "SELECT count(DISTINCT note) + (SELECT min(id) FROM b) FROM a WHERE id > $id GROUP BY k", no_hashing},
    {exchange, "SELECT count(DISTINCT v) FILTER (WHERE k <> $k) FROM a HAVING count(*) > 0"},
    {exchange, "SELECT id < $id, count(DISTINCT v), sum(id) FROM a GROUP BY 1 HAVING count(DISTINCT v) > 1 ORDER BY 2"},
    {exchange, "SELECT id, row_number() OVER w, sum(id) OVER w FROM a WINDOW w AS (PARTITION BY v ORDER BY note, id)"},
    {exchange,
     "SELECT id, rank() OVER (PARTITION BY k, v ORDER BY id), lag(id) OVER (PARTITION BY v ORDER BY -id) FROM a",
     tiny_memory},
    {exchange,
     "SELECT * FROM (SELECT id, row_number() OVER (PARTITION BY v ORDER BY id) n FROM a) r WHERE n <= 1 + $n"},
    {exchange,
     "SELECT * FROM (SELECT id, rank() OVER (PARTITION BY v ORDER BY k DESC) n FROM a WHERE id > $n) r WHERE n = 1"},
    {exchange, "SELECT v, count(*), rank() OVER (PARTITION BY v ORDER BY k) FROM a GROUP BY v, k"},
    {exchange, "SELECT count(*) FROM (SELECT DISTINCT id FROM a LIMIT 1 + $n) few"},
    {exchange,
     "SELECT v, sum(id) FROM a WHERE id > (SELECT min(id) + $n FROM b) GROUP BY v UNION ALL "
     "SELECT v, count(*) FROM b GROUP BY v"},
    {exchange, "SELECT * FROM (VALUES (1), (2), (3)) v (n) LEFT JOIN (SELECT v, sum(id) FROM a GROUP BY v) s ON true",
     loops_only + tiny_memory},
    {hash_join, "SELECT a.id, b.note FROM a JOIN b ON a.id::bigint = b.id AND a.v < b.v + $n"},
    {hash_join, "SELECT a.id, b.id FROM a LEFT JOIN b ON a.v = b.v AND a.id / 50 = b.id / 50 AND b.k <> $k",
     tiny_memory},
    {hash_join, "SELECT a.id, b.id, coalesce(b.note, 'none') FROM a FULL JOIN b ON nullif(a.id, $id) = b.id + $n"},
    {hash_join,
     "SELECT a.id, s.one FROM (SELECT id, 1 AS one FROM b) s RIGHT JOIN a USING (id) WHERE s.id IS NULL OR v > $n"},
    {hash_join, "SELECT id FROM a WHERE EXISTS (SELECT FROM b WHERE b.v = a.v AND b.id > a.id + $id / 2)"},
    {hash_join, "SELECT id FROM a WHERE NOT EXISTS (SELECT FROM b WHERE b.note = a.note AND b.v > $n)", tiny_memory},
    {hash_join, "SELECT a.id, b.id FROM a LEFT JOIN b ON b.id = CASE WHEN a.id % 20 = 0 THEN a.id ELSE 7 END"},
    {hash_join, "SELECT a.v, count(*) FROM a JOIN b USING (id) JOIN parent p ON p.id = b.id + 1 GROUP BY 1"},
    {append, "SELECT * FROM a WHERE id < $id OR note LIKE '%$n'"},
    {append, "SELECT v, count(*), sum(id), min(note) FROM a WHERE k <> $k GROUP BY v"},
    {append, "SELECT tableoid::regclass, parent FROM parent WHERE v <> $n"},
    {append, "SELECT id FROM a WHERE k <> $k UNION ALL SELECT count(DISTINCT v)::int FROM b UNION ALL SELECT $n"},
    {append, "SELECT count(DISTINCT v) FROM parent UNION ALL SELECT avg(DISTINCT id) FROM b WHERE id > $n"},
    {append, "SELECT * FROM a WHERE k IN ((SELECT $k), (SELECT $k), $k)"},
    {append, "SELECT * FROM a WHERE k >= $k + (now() IS NULL)::int AND k <> (SELECT $k)"},
    {append, "SELECT id, note FROM a ORDER BY note, id LIMIT $n OFFSET $n"},
    {append, "SELECT count(*), count(DISTINCT id) FROM (SELECT id FROM a WHERE v <> $n LIMIT $id OFFSET $n) few"},
    {append, "SELECT count(*) FROM (SELECT a.id FROM a LEFT JOIN b USING (k, id) LIMIT $id) few", partitionwise},
    {append, "SELECT a.id, b.note FROM a JOIN b USING (id) WHERE a.v > $n"},
    {append, "SELECT id FROM a WHERE NOT EXISTS (SELECT FROM b WHERE b.id = a.id AND b.v > $n)"},
    {append, "SELECT a.id, b.v FROM a LEFT JOIN b USING (k, id)", partitionwise + "SET work_mem = '64kB'"},
    {append, "SELECT a.id, b.v FROM a JOIN b USING (k, id)", partitionwise + "SET enable_parallel_hash = off"},
    {append, "SELECT k, count(DISTINCT note) FROM a WHERE v <> $n GROUP BY k", partitionwise},
    {append, "SELECT * FROM (VALUES (1), (2)) v (n) LEFT JOIN (SELECT sum(id) FROM a WHERE k <> $k) s ON true",
     loops_only},
    // The limits fall, because on a rescan the server's workers keep the first one.
    {append,
     "SELECT n, (SELECT count(*) FROM (SELECT FROM a LIMIT n) few) FROM (VALUES (99999), (20 + $id), ($n)) v (n)"},
};

struct Crew {
    int workers;
    bool with_leader;
};

// The pool sets the number of workers, so that the plan is parallel for every crew.
const std::vector<Crew> crews{{0, true}, {0, false}, {1, true}, {1, false}, {3, true}, {3, false}};

constexpr int keys = 8;
constexpr int ids = 4000;

// Leaves of uneven size, some of them indexed, some not to be scanned in parallel, and one partitioned again.
std::string partitioned_table(const std::string& name, std::mt19937& random) {
    std::string sql = compose("CREATE TABLE {} (id int, k int, v int, note text) PARTITION BY LIST (k);", name);
    std::vector<std::string> leaves;
    const auto add_leaf = [&](const std::string& parent, const std::string& bound) {
        leaves.push_back(compose("{}_{}", name, leaves.size()));
        sql += compose("CREATE TABLE {} PARTITION OF {} FOR VALUES {};", leaves.back(), parent, bound);
    };
    for (int k = 1; k < keys; ++k) add_leaf(name, compose("IN ({})", k));
    sql += compose("CREATE TABLE {}_inner PARTITION OF {} FOR VALUES IN (0) PARTITION BY HASH (id);", name, name);
    for (const int remainder : {0, 1}) add_leaf(name + "_inner", compose("WITH (MODULUS 2, REMAINDER {})", remainder));
    for (const std::string& leaf : leaves) {
        if (random() % 3 == 0) sql += compose("ALTER TABLE {} SET (parallel_workers = {});", leaf, random() % 2);
        if (random() % 3 == 0) sql += compose("CREATE INDEX ON {} (id);", leaf);
    }
    return sql +
           compose(
               "INSERT INTO {} SELECT id, least(id % 11, id % {}), nullif((random() * 30)::int, 0), md5(id::text) "
               "FROM generate_series(1, {}) id WHERE random() < 0.8;",
               name, keys, ids);
}

std::string tables(std::mt19937& random) {
    std::string sql =
        compose("DROP TABLE IF EXISTS a, b, parent CASCADE; SELECT setseed({} / 1000.0);", random() % 1000);
    sql += partitioned_table("a", random);
    sql += partitioned_table("b", random);
    return sql +
           "CREATE TABLE parent AS SELECT id, v FROM b WHERE k < 3;"
           "CREATE TABLE child AS SELECT note, v, id FROM a; ALTER TABLE child INHERIT parent;"
           "CREATE TABLE childless () INHERITS (parent); ANALYZE a, b, parent, child, childless";
}

std::string fill_in(std::string query, std::mt19937& random) {
    for (const auto& [hole, limit] : std::map<std::string, unsigned>{{"$k", keys}, {"$id", ids}, {"$n", 20}}) {
        for (std::size_t at = query.find(hole); at != std::string::npos; at = query.find(hole)) {
            query.replace(at, hole.size(), std::to_string(random() % limit));
        }
    }
    return query;
}

std::vector<support::Row> sorted_rows(Connection& db, const std::string& query) {
    std::vector<support::Row> rows = db.exec(query).rows;
    std::ranges::sort(rows);
    return rows;
}

bool workers_ran_node(Connection& db, const std::string& query, const std::string& node) {
    const std::string plan = db.text("EXPLAIN (ANALYZE, VERBOSE, TIMING OFF, FORMAT JSON) " + query);
    return db.boolean(compose(
        R"(SELECT $plan${}$plan$::jsonb @? '$.** ? (@."Custom Plan Provider" == "{}").Workers[*] ? (@."Actual Rows" > 0)')",
        plan, node));
}

// Returns whether workers produced rows in the feature's node.
bool compare_with_stock(Connection& db, const Shape& shape, const std::string& query) {
    db.exec("RESET ALL; SET min_parallel_table_scan_size = 0;" + shape.settings);
    db.exec("SELECT set_config(name, 'off', false) FROM pg_settings WHERE name ^@ 'braid.enable_'");
    const std::vector<support::Row> expected = sorted_rows(db, query);

    db.exec(
        compose("SET braid.force = on; SET max_parallel_workers_per_gather = 3; SET {} = on", shape.feature.setting));
    for (const Crew& crew : crews) {
        db.exec(compose("SET max_parallel_workers = {}; SET parallel_leader_participation = {}", crew.workers,
                        crew.with_leader));
        BOOST_TEST((sorted_rows(db, query) == expected),
                   "other rows than stock's with " << crew.workers << " workers, "
                                                   << (crew.with_leader ? "and" : "without") << " the leader");
    }
    return workers_ran_node(db, query, shape.feature.node);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(query_differential, Server)

BOOST_AUTO_TEST_CASE(generated_queries_match_stock) {
    const std::uint64_t first_seed = from_environment("BRAID_SEED", 1);
    const std::uint64_t seeds = from_environment("BRAID_QUERY_SEEDS", 2);
    std::vector<int> runs_in_workers(shapes.size());
    for (std::uint64_t seed = first_seed; seed < first_seed + seeds; ++seed) {
        std::mt19937 random(seed);
        db.exec("RESET ALL");
        db.exec(tables(random));
        for (std::size_t i = 0; i < shapes.size(); ++i) {
            const std::string query = fill_in(shapes[i].query, random);
            BOOST_TEST_CONTEXT(compose("BRAID_SEED={} BRAID_QUERY_SEEDS=1\n{}\n{}", seed, shapes[i].settings, query)) {
                runs_in_workers[i] += compare_with_stock(db, shapes[i], query) ? 1 : 0;
            }
        }
    }
    // One seed may prune a query down to a single leaf, or to no rows.
    for (std::size_t i = 0; i < shapes.size() && seeds > 1; ++i) {
        BOOST_TEST(runs_in_workers[i] > 0, "no worker ran the node in: " << shapes[i].query);
    }
}

BOOST_AUTO_TEST_SUITE_END()
