// The queries that the differential test runs.
#include "generated/query_case.hpp"

namespace generator {
namespace {

const Feature append{"braid.enable_append", "BraidAppend"};
const Feature exchange{"braid.enable_exchange", "BraidBuckets"};
const Feature hash_join{"braid.enable_exchange", "BraidHashJoin"};

const std::string partitionwise = "SET enable_partitionwise_join = on; SET enable_partitionwise_aggregate = on;";
const std::string loops_only = "SET enable_hashjoin = off; SET enable_mergejoin = off; SET enable_material = off;";
const std::string tiny_memory = "SET work_mem = '64kB';";
const std::string no_sorting = "SET enable_sort = off;";
const std::string no_hashing = "SET enable_hashagg = off;";

const std::vector<Shape> all_shapes{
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
    {exchange, "SELECT * FROM (SELECT id, row_number() OVER (PARTITION BY v ORDER BY id) n FROM a) r WHERE n <= $n"},
    {exchange, "SELECT * FROM (SELECT id, dense_rank() OVER (PARTITION BY v ORDER BY k) n FROM a) r WHERE $k >= n"},
    {exchange, "SELECT * FROM (SELECT id, count(*) OVER (PARTITION BY v ORDER BY id) n FROM a) r WHERE n = $n"},
    {exchange,
     "SELECT id, sum(id) OVER (PARTITION BY v ORDER BY id ROWS BETWEEN $n PRECEDING AND $k FOLLOWING) FROM a"},
    {exchange,
     "SELECT id, count(*) OVER (PARTITION BY v ORDER BY id RANGE $id PRECEDING), "
     "sum(id) OVER (PARTITION BY v ORDER BY k GROUPS BETWEEN CURRENT ROW AND $k FOLLOWING) FROM a"},
    {exchange,
     "SELECT id, lag(id, $k, $id) OVER w, ntile(1 + $n) OVER w, nth_value(note, 1 + $n) OVER w, "
     "sum(id + $n) FILTER (WHERE k <> $k) OVER w FROM a WINDOW w AS (PARTITION BY v ORDER BY id)"},
    {exchange, "SELECT id, rank() OVER (PARTITION BY id % (20 + $n) ORDER BY abs(id - $id)) FROM a"},
    {exchange,
     "SELECT * FROM (SELECT id, rank() OVER (PARTITION BY v + $n ORDER BY abs(id - $id)) n FROM a) r WHERE n = 1"},
    {exchange, "SELECT DISTINCT ON (1) id % (20 + $n), id FROM a ORDER BY 1, abs(id - $id), id"},
    {exchange, "SELECT DISTINCT id % (200 + $n), k + $k FROM a"},
    {exchange,
     "SELECT id % (200 + $n), sum(id + $id), count(*) FILTER (WHERE k <> $k), "
     "string_agg(k::text, $n::text ORDER BY abs(id - $id), id) FROM a GROUP BY 1 HAVING count(*) > $k"},
    {exchange,
     "SELECT v, percentile_disc($n / 20.0) WITHIN GROUP (ORDER BY id + $n) FILTER (WHERE k <> $k), "
     "rank($id) WITHIN GROUP (ORDER BY id) FROM a GROUP BY v"},
    {exchange, "SELECT count(DISTINCT id % (200 + $n)), sum(id + $n), max(k + $k) FROM a"},
    {exchange, "SELECT count(DISTINCT id), max(note) FILTER (WHERE k = $k) FROM a"},
    {exchange, "SELECT k % (1 + $k), count(DISTINCT note) + $n FROM a GROUP BY 1 HAVING count(DISTINCT note) > $n"},
    {exchange,
     "SELECT v, k, array_agg(id ORDER BY id) FROM a GROUP BY v, k ORDER BY sum(id) % (2 + $n), v, k LIMIT $n OFFSET "
     "$k"},
    {exchange, "SELECT count(DISTINCT v), count(DISTINCT note), sum(DISTINCT id % (5 + $n)) FROM a"},
    {exchange,
     "SELECT v, count(DISTINCT v), count(DISTINCT k), count(*), sum(v), max(note) FILTER (WHERE k <> $k) FROM a GROUP "
     "BY v",
     no_sorting},
    {exchange,
     "SELECT k % 2, count(DISTINCT round(v::numeric, id % 3)), avg(DISTINCT v), count(DISTINCT 100 / k) FILTER (WHERE "
     "k > 0) "
     "FROM a WHERE id > $id GROUP BY 1 HAVING count(DISTINCT note) > $n ORDER BY sum(id)",
     tiny_memory + no_sorting},
    {exchange, "SELECT count(DISTINCT v), min(DISTINCT note), count(*) FROM a WHERE id < 0 + $n"},
    {exchange, "SELECT k, v, grouping(v, k), count(*), sum(id), avg(id + $n) FROM a GROUP BY ROLLUP (k, v)"},
    {exchange,
     "SELECT id % 23 + $n, left(note, 1), v, min(note) FROM a GROUP BY CUBE (id % 23, left(note, 1), v) "
     "HAVING count(*) > $n OR grouping(v) = 1",
     tiny_memory},
    {exchange,
     "SELECT v, v + 1, id, count(v) FROM a GROUP BY GROUPING SETS (v, v + 1, (id, v)) ORDER BY grouping(id), 3"},
    {exchange, "SELECT k, count(*), max(id) FROM a WHERE id < $n GROUP BY GROUPING SETS ((), k)"},
    {exchange, "SELECT k, v, rank() OVER (ORDER BY k, v) FROM a GROUP BY k, ROLLUP (v)"},
    {exchange, "SELECT v, k FROM a UNION SELECT v, $k FROM b UNION SELECT id, NULL FROM b WHERE id < $id"},
    {exchange, "SELECT count(*) FROM (SELECT round(v::numeric, id % 3) FROM a UNION SELECT id FROM b) u", tiny_memory},
    {exchange, "SELECT v, left(note, 1) FROM a EXCEPT SELECT v::bigint + $n, left(note, 1) FROM b"},
    {exchange, "SELECT v, k FROM a EXCEPT ALL SELECT v, k FROM b WHERE id > $id"},
    {exchange, "SELECT v FROM a INTERSECT SELECT id / 7 FROM b WHERE id < $id ORDER BY 1"},
    {exchange, "SELECT nullif(v, $n), k FROM a INTERSECT ALL SELECT nullif(v, $n), k FROM b WHERE k <> $k"},
    {exchange,
     "(SELECT id FROM a UNION SELECT v FROM b) EXCEPT (SELECT id::bigint FROM b INTERSECT SELECT id * 2 FROM a)"},
    {exchange,
     "WITH g AS MATERIALIZED (SELECT v, count(DISTINCT id) n FROM a GROUP BY v) SELECT * FROM g JOIN g h USING (n)"},
    {hash_join, "SELECT a.id, b.id FROM a LEFT JOIN b ON a.v = b.v AND b.id < $n * 3"},
    {hash_join, "SELECT id FROM a WHERE NOT EXISTS (SELECT FROM b WHERE b.id = a.v AND b.id < $n)"},
    {hash_join, "SELECT a.id, b.id, b.v + $n FROM a JOIN b ON a.id + $n = b.id + $k AND a.k + b.k <> $k"},
    {hash_join,
     "SELECT a.id, b.id FROM a LEFT JOIN b ON a.note || $k = b.note || 1 AND a.v + $n > b.v WHERE coalesce(b.k, 0) <> "
     "$k"},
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
    {append, "SELECT * FROM a WHERE id < $id OR note LIKE '%' || $n"},
    {append, "SELECT v, count(*), sum(id), min(note) FROM a WHERE k <> $k GROUP BY v"},
    {append, "SELECT tableoid::regclass, parent FROM parent WHERE v <> $n"},
    {append, "SELECT id FROM a WHERE k <> $k UNION ALL SELECT count(DISTINCT v)::int FROM b UNION ALL SELECT $n"},
    {append, "SELECT count(DISTINCT v) FROM parent UNION ALL SELECT avg(DISTINCT id) FROM b WHERE id > $n"},
    {append, "SELECT id FROM a WHERE v = $n UNION ALL SELECT avg(DISTINCT id) FROM b UNION ALL SELECT $k::bigint"},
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

}  // namespace

const std::vector<Shape>& shapes() { return all_shapes; }

}  // namespace generator
