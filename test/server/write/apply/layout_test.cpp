// Where rows and index entries end up: as dense and as clustered as stock leaves them.
#include "fixtures/checks.hpp"
#include "fixtures/fixture.hpp"
#include "fixtures/tables.hpp"

namespace {

struct Layout : Server {
    Layout() {
        create_source(db, 400'000, "0");
        stop_forcing(db);
    }

    // The value of `measure` after a load with workers, over its value after a load on stock.
    double against_stock(const std::string& insert, const std::string& measure) {
        const double stock = on_stock(db, [&] {
            db.exec("TRUNCATE t");
            db.exec(insert);
            return db.real(measure);
        });
        db.exec("TRUNCATE t");
        load_in_parallel(db, insert, 400'000);
        BOOST_TEST(last_writers(db) > 1);
        return db.real(measure) / stock;
    }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(layout, Layout)

// A writer that loses the processor delivers a few keys late, so the bound is not as tight as the usual result.
BOOST_AUTO_TEST_CASE(index_on_an_ascending_key_stays_dense) {
    db.exec("CREATE TABLE t (LIKE s, PRIMARY KEY (id))");
    BOOST_TEST(against_stock("INSERT INTO t TABLE s", "SELECT pg_relation_size('t_pkey')") < 1.2);
    check_holds(db, "t", "s");
}

// The pages that a BRIN scan reads for 1% of the ids, summed over all such windows.
BOOST_AUTO_TEST_CASE(ordered_rows_stay_clustered_for_brin) {
    db.exec("CREATE TABLE t (LIKE s); CREATE INDEX ON t USING brin (id); ALTER TABLE t ALTER v TYPE char(200)");
    const std::string pages_read = R"(
        SELECT count(*) FROM generate_series(0, 396000, 4000) first,
            (SELECT min(id), max(id) FROM t GROUP BY (ctid::text::point)[0]::int / 128) ranges
        WHERE min <= first + 4000 AND max > first)";
    for (const char* source : {"TABLE s", "SELECT * FROM s ORDER BY id DESC"}) {
        BOOST_TEST(against_stock(compose("INSERT INTO t {}", source), pages_read) <= 1.2, source);
    }
}

BOOST_AUTO_TEST_CASE(free_space_is_used_before_the_table_grows) {
    db.exec("CREATE TABLE t WITH (vacuum_truncate = off) AS TABLE s; DELETE FROM t");
    db.exec("VACUUM t");
    const double before = db.real("SELECT pg_relation_size('t')");
    load_in_parallel(db, "INSERT INTO t TABLE s", 400'000);
    BOOST_TEST(db.real("SELECT pg_relation_size('t')") < 1.02 * before);
}

BOOST_AUTO_TEST_SUITE_END()
