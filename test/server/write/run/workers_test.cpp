// How many workers a load gets, and that it finishes with any number of them.
#include "fixtures/checks.hpp"
#include "fixtures/fixture.hpp"
#include "fixtures/tables.hpp"
#include "fixtures/unforced.hpp"

#include <sys/resource.h>

namespace {

struct Target : Server {
    Target() { create_target(db); }

    // The planner expects 1,000 rows from this function, however many it returns.
    void create_unpredictable_source() {
        db.exec(
            "CREATE FUNCTION numbers(count int) RETURNS SETOF bigint STABLE PARALLEL RESTRICTED LANGUAGE plpgsql "
            "AS $$BEGIN RETURN QUERY SELECT generate_series(1, count::bigint); END$$");
    }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(workers, Target)

BOOST_AUTO_TEST_CASE(repeated_loads_lose_no_row_with_any_number_of_workers) {
    create_source(db, 3000);
    const std::string expected = checksum(db, "s");
    const int worker_counts[] = {0, 1, 2, 8};
    for (int round = 0; round < 48; ++round) {
        const int workers = worker_counts[round % 4];
        BOOST_TEST_CONTEXT(workers << " workers") {
            db.exec(compose("TRUNCATE t; SET braid.max_writers = {}", workers + 1));
            BOOST_TEST(db.exec("INSERT INTO t SELECT * FROM s").tag == "INSERT 0 3000");
            if (workers > 0) check_workers_wrote(db, 3000);
            BOOST_TEST(last_writers(db) <= workers + 1);
            BOOST_TEST(checksum(db, "t") == expected);
        }
    }
}

// A new table is the hard case: the leader may write it only once it knows that it is alone.
BOOST_AUTO_TEST_CASE(leader_finishes_alone_when_no_worker_is_free) {
    create_source(db, 20'000, "id % 4", toasted_every(100));
    db.exec("SET max_parallel_workers = 0; SET braid.write_mem = '1MB'");
    for (const char* source : {"s", "(SELECT * FROM s LIMIT 20000) s"}) {
        for (const char* target : {"t", "fresh"}) {
            BOOST_TEST_CONTEXT(source << " into " << target) {
                db.exec("BEGIN; CREATE TABLE fresh (LIKE t INCLUDING ALL)");
                BOOST_TEST(db.exec(compose("INSERT INTO {} SELECT * FROM {}", target, source)).tag == "INSERT 0 20000");
                BOOST_TEST(db.integer("SELECT worker_rows FROM braid.last_write()") == 0);
                check_holds(db, target, "s");
                db.exec("ROLLBACK");
            }
        }
    }
}

BOOST_FIXTURE_TEST_CASE(lone_writer_batches_every_kind_of_load, Unforced) {
    db.exec("CREATE TABLE t (id bigint CHECK (id <> 190000 OR k IS NULL), k int, v text)");
    for (const std::string setting :
         {"max_parallel_workers_per_gather = 0", "braid.max_writers = 1", "max_parallel_workers = 0"}) {
        const std::string start = "BEGIN; SET LOCAL " + setting;
        for (const std::string& load : {copy_numbers("t (id)"), std::string("INSERT INTO t TABLE s")}) {
            BOOST_TEST(as_stock(load, start).fallback_reasons == "{}");
            attempt(load, true, start);
            // Only a load that pg_braid ran has its partitions listed.
            BOOST_TEST(db.integer("SELECT rows FROM braid.last_write_partitions()") >= rows);
        }
        const Result bad_line = as_stock("COPY t (id) FROM PROGRAM 'seq 1 200000; echo x'", start);
        BOOST_TEST(contains(bad_line.message, "line 200001"));
        const Result bad_row = as_stock(copy_numbers("t (id)"), start + "; ALTER TABLE t ALTER k SET DEFAULT 1");
        BOOST_TEST(contains(bad_row.message, "line 190000"));
    }
}

#ifdef __linux__

// Such a worker counts as launched, and sends no error. A parallel query fails with 55000.
BOOST_FIXTURE_TEST_CASE(workers_that_cannot_be_forked_leave_the_load_to_the_leader, UnsharedServer) {
    create_target(db);
    create_source(db, 30'000);
    db.exec("SET braid.write_mem = '1MB'; SET max_parallel_maintenance_workers = 0");

    Connection reader = connect();
    reader.exec("SET max_parallel_workers_per_gather = 0");

    const pid_t postmaster = std::stoi(support::read_file(cluster->data_directory() / "postmaster.pid"));
    rlimit usual{};
    BOOST_TEST_REQUIRE(prlimit(postmaster, RLIMIT_NPROC, nullptr, &usual) == 0);
    const rlimit no_more_processes{.rlim_cur = 0, .rlim_max = usual.rlim_max};
    BOOST_TEST_REQUIRE(prlimit(postmaster, RLIMIT_NPROC, &no_more_processes, nullptr) == 0);

    for (const char* source : {"s", "(SELECT * FROM s LIMIT 30000) s", "s ORDER BY v"}) {
        BOOST_TEST(db.try_exec(compose("INSERT INTO t SELECT * FROM {}", source)).message == "");
        BOOST_TEST(count_rows(reader, "t") == 30'000);
        db.exec("TRUNCATE t");
    }
    BOOST_TEST(contains(cluster->log(), "could not fork"));

    BOOST_TEST_REQUIRE(prlimit(postmaster, RLIMIT_NPROC, &usual, nullptr) == 0);
    load_in_parallel(db, "INSERT INTO t SELECT * FROM s", 30'000);
}
#endif

BOOST_AUTO_TEST_CASE(load_from_a_function_of_unknown_size_gains_writers) {
    create_unpredictable_source();
    stop_forcing(db);
    db.exec("SET parallel_setup_cost = 100");  // or a fast machine is done before workers seem worth it
    const std::string rows = "(SELECT id, id % 4, 'value' FROM numbers(150000) id)";
    load_in_parallel(db, "INSERT INTO t " + rows, 150'000);
    BOOST_TEST(last_writers(db) > 1);
    check_holds(db, "t", rows);
}

BOOST_AUTO_TEST_CASE(few_but_heavy_rows_gain_writers_and_report_no_fallback) {
    create_source(db, 4000, "id % 4", "repeat(md5(id::text), 1000)");
    stop_forcing(db);
    db.exec("SET braid.on_fallback = error");
    load_in_parallel(db, "INSERT INTO t SELECT * FROM s", 4000);
    check_holds(db, "t", "s");

    db.exec("CREATE TEMP TABLE local (LIKE s)");
    BOOST_TEST(db.exec("INSERT INTO local SELECT * FROM s WHERE id <= 1500").tag == "INSERT 0 1500");
}

BOOST_AUTO_TEST_CASE(one_generic_plan_serves_a_small_load_alone_and_a_large_one_with_workers) {
    stop_forcing(db);
    db.exec("SET plan_cache_mode = force_generic_plan");
    db.prepare("load", "INSERT INTO t SELECT id, 0, 'value' FROM generate_series($1::int, $2::int) id");

    BOOST_TEST(db.exec_prepared("load", {"1", "100"}).tag == "INSERT 0 100");
    BOOST_TEST(db.integer("SELECT worker_rows FROM braid.last_write()") == 0);
    db.exec("SET parallel_setup_cost = 100");
    BOOST_TEST(db.exec_prepared("load", {"101", "150000"}).tag == "INSERT 0 149900");
    check_workers_wrote(db, 149'900);
    check_holds(db, "t", "(SELECT id, 0, 'value' FROM generate_series(1, 150000) id)");
}

// Rows that are cheap to make and dear to index keep the leader behind, so it asks for wave after wave.
BOOST_AUTO_TEST_CASE(waves_of_writers_stop_where_the_pool_runs_out) {
    create_unpredictable_source();
    db.exec("CREATE INDEX ON t (md5(repeat(v, 200)))");
    stop_forcing(db);
    db.exec("SET braid.max_writers = 12; SET max_parallel_workers = 5; SET braid.write_mem = '4MB'");
    const std::string rows = "(SELECT id, id % 4, id::text FROM numbers(100000) id)";
    load_in_parallel(db, "INSERT INTO t " + rows, 100'000);
    BOOST_TEST(last_writers(db) > 3);
    BOOST_TEST(last_writers(db) <= 6);
    check_holds(db, "t", rows);
}

BOOST_AUTO_TEST_CASE(parallel_source_and_writers_share_a_small_pool) {
    create_source(db, 30'000);
    db.exec("SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET braid.write_mem = '1MB'");
    const std::string sorted = "(SELECT * FROM s ORDER BY v LIMIT 25000)";
    BOOST_TEST(contains(result_text(db.exec("EXPLAIN INSERT INTO t " + sorted)), "Gather Merge"));

    db.exec("SET max_parallel_workers = 4");
    load_in_parallel(db, "INSERT INTO t " + sorted, 25'000);
    check_holds(db, "t", sorted);

    // Whichever side gets the only worker, the other must manage without.
    db.exec("TRUNCATE t; SET max_parallel_workers = 1");
    BOOST_TEST(db.exec("INSERT INTO t " + sorted).tag == "INSERT 0 25000");
    check_holds(db, "t", sorted);
}

BOOST_AUTO_TEST_SUITE_END()
