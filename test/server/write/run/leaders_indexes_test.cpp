// Indexes of access methods that are not built in. The leader adds their entries, and workers write the rest.
#include <boost/test/unit_test.hpp>

#include "fixtures/checks.hpp"
#include "fixtures/tables.hpp"
#include "fixtures/text.hpp"
#include "fixtures/unforced.hpp"

namespace {

std::string through_index(Connection& db, const std::string& index, const std::string& query) {
    db.exec("SET enable_seqscan = off");
    BOOST_TEST(contains(result_text(db.exec("EXPLAIN " + query)), index));
    std::string rows = result_text(db.exec(query));
    db.exec("RESET enable_seqscan");
    return rows;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(leaders_indexes)

BOOST_FIXTURE_TEST_CASE(bloom_index_finds_every_row, Unforced) {
    create_target(db);
    db.exec("CREATE EXTENSION bloom; CREATE INDEX ON t USING bloom (k)");
    in_parallel_as_stock("INSERT INTO t SELECT * FROM s");
    in_parallel_as_stock("INSERT INTO t SELECT * FROM s", "BEGIN; TRUNCATE t");
    in_parallel_as_stock(copy_numbers("t1 (id)"), "BEGIN; ALTER TABLE t1 ALTER k SET DEFAULT 1");

    for (const char* writers : {"1", "4"}) {
        db.exec(compose("SET braid.max_writers = {}; TRUNCATE t", writers));
        db.exec("INSERT INTO t SELECT * FROM s ON CONFLICT DO NOTHING");
        BOOST_TEST(db.text("SELECT fallback_reasons FROM braid.last_write()") == "{}");
        db.exec("ALTER TABLE t DROP CONSTRAINT IF EXISTS t_pkey");
        BOOST_TEST(through_index(db, "t2_k_idx", "SELECT count(*), sum(id) FROM t2 WHERE k = 2") ==
                   result_text(db.exec("SELECT count(*), sum(id) FROM s WHERE k = 2")));
    }
}

// Of the test servers, 18 has pgvector.
BOOST_FIXTURE_TEST_CASE(vector_index_finds_every_row, Server) {
    if (db.boolean("SELECT count(*) = 0 FROM pg_available_extensions WHERE name = 'vector'")) {
        BOOST_TEST((db.major_version() < 18 || db.text("SHOW debug_assertions") == "on"), "pgvector is missing");
        return;
    }
    db.exec(
        "CREATE EXTENSION vector; CREATE TABLE t (id int PRIMARY KEY, point vector(2));"
        "CREATE INDEX nearby ON t USING hnsw (point vector_l2_ops)");
    load_in_parallel(db, "INSERT INTO t SELECT id, ARRAY[id % 50, id / 50] FROM generate_series(1, 2000) id", 2000);
    BOOST_TEST(
        through_index(db, "nearby",
                      "SELECT count(*) FROM t a WHERE id = (SELECT id FROM t ORDER BY point <-> a.point LIMIT 1)") ==
        "2000");
    check_integrity(db, "t");
}

BOOST_AUTO_TEST_SUITE_END()
