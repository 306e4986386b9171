// On default settings, a partition that gets most of the rows gets more than one writer.
#include "fixtures/checks.hpp"
#include "fixtures/explained_insert.hpp"
#include "fixtures/fixture.hpp"
#include "fixtures/tables.hpp"

namespace {

constexpr int rows = 200'000;

struct Defaults : Server {
    Defaults() {
        stop_forcing(db);
        create_target(db);
    }

    std::int64_t partitions_with_several_writers() {
        return count_rows(db, "braid.last_write_partitions() WHERE writers > 1");
    }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(skew, Defaults)

BOOST_AUTO_TEST_CASE(every_writer_helps_with_a_hot_partition) {
    create_source(db, 3 * rows);  // enough for the last worker to start, also on a busy machine
    for (const char* key : {"0", "CASE WHEN id % 10 = 0 THEN id / 10 % 4 ELSE 0 END"}) {
        BOOST_TEST_CONTEXT("k = " << key) {
            db.exec("TRUNCATE t");
            const ExplainedInsert plan(db, compose("INSERT INTO t SELECT id, {}, v FROM s", key));
            check_workers_wrote(db, 3 * rows);
            BOOST_TEST(plan.text("Source") == "partial");
            BOOST_TEST(plan.fewest_rows_of_a_writer() > 0);
            BOOST_TEST(last_writers(db, "t0") > 1);
            BOOST_TEST(count_rows(db, "t") == 3 * rows);
        }
    }
}

BOOST_AUTO_TEST_CASE(writers_follow_a_hot_partition_that_moves) {
    create_source(db, 2 * rows, compose("(id - 1) / {}", rows / 2), "'value'");
    db.exec("CREATE TEMP TABLE serial_copy AS TABLE s; ANALYZE serial_copy");
    for (const char* source : {"s", "serial_copy"}) {
        BOOST_TEST_CONTEXT(source) {
            db.exec("TRUNCATE t");
            load_in_parallel(db, compose("INSERT INTO t SELECT * FROM {}", source), 2 * rows);
            BOOST_TEST(partitions_with_several_writers() >= 3);
            BOOST_TEST(count_rows(db, "braid.last_write_partitions() WHERE rows = 100000") == 4);
        }
    }
}

BOOST_AUTO_TEST_CASE(workers_write_a_hot_partition_whose_ids_come_from_a_sequence) {
    create_source(db, 2 * rows);
    db.exec("CREATE SEQUENCE ids");
    load_in_parallel(db, "INSERT INTO t SELECT nextval('ids'), 0, v FROM s", 2 * rows);
    BOOST_TEST(last_writers(db, "t0") > 1);
    check_holds(db, "t", "(SELECT id, 0, v FROM s)");
}

BOOST_AUTO_TEST_CASE(two_million_generated_rows_into_one_partition_get_several_writers) {
    // The check keeps a lone writer slower than the leader, also on a busy machine.
    db.exec("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD CHECK (md5(id::text) <> '')");
    load_in_parallel(db, "INSERT INTO t SELECT id, 0 FROM generate_series(1, 2000000) id", 2'000'000);
    BOOST_TEST(last_writers(db, "t0") > 1);
    BOOST_TEST(db.integer("SELECT sum(id) FROM t0") == 2'000'000LL * 2'000'001 / 2);
}

BOOST_AUTO_TEST_CASE(pinned_routing_keeps_one_writer_on_a_hot_partition) {
    create_source(db, rows / 2, "CASE WHEN id % 10 = 0 THEN id / 10 % 4 ELSE 0 END");
    db = connect_forced();
    db.exec("SET braid.write_routing = pinned");
    load_in_parallel(db, "INSERT INTO t SELECT * FROM s", rows / 2);
    BOOST_TEST(partitions_with_several_writers() == 0);
    check_holds(db, "t", "s");
}

BOOST_AUTO_TEST_SUITE_END()
