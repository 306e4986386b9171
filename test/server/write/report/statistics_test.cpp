// What a load leaves in the table's statistics, which autovacuum and the planner go by.
#include "fixtures/checks.hpp"
#include "fixtures/unforced.hpp"

namespace {

struct Counted : Unforced {
    std::string statistics(const std::string& columns) {
        wait_until("every worker has gone",
                   [&] { return count_rows(db, "pg_stat_activity WHERE backend_type = 'parallel worker'") == 0; });
        db.exec("SELECT pg_stat_force_next_flush()");
        return result_text(db.exec(compose(
            "SELECT {} FROM pg_stat_all_tables JOIN pg_class ON oid = relid WHERE oid = 't'::regclass", columns)));
    }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(statistics, Counted)

BOOST_AUTO_TEST_CASE(failed_load_in_rounds_counts_every_row_that_it_stored_as_dead) {
    db.exec("SET braid.write_mem = '2MB'; SET parallel_leader_participation = off");
    for (const std::string start : {"BEGIN", "BEGIN; SAVEPOINT s"}) {
        db.exec("DROP TABLE IF EXISTS t; CREATE TABLE t (number serial, id bigint CHECK (id < 110000))");
        db.exec(start);
        BOOST_TEST(db.try_exec("INSERT INTO t (id) SELECT id FROM s").sqlstate == "23514");
        db.exec(start == "BEGIN" ? "ROLLBACK" : "ROLLBACK TO s; COMMIT");
        const std::string dead = statistics("n_dead_tup");
        BOOST_TEST(std::stoll(dead) > 100'000);
        db.take_notices();
        db.exec("VACUUM VERBOSE t");
        BOOST_TEST(contains(join(db.take_notices()), compose("tuples: {} removed", dead)));
    }
}

BOOST_AUTO_TEST_CASE(reload_counts_no_scan_and_leaves_the_size_in_the_catalog_alone) {
    for (const char* ending : {"COMMIT", "ROLLBACK TO s; COMMIT"}) {
        std::vector<std::string> seen;
        for (const bool on_braid : {false, true}) {
            db.exec("DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY, k int UNIQUE)");
            db.exec(compose("BEGIN; SET LOCAL braid.enable_write = {}; TRUNCATE t; SAVEPOINT s", on_braid));
            db.exec("SET LOCAL parallel_leader_participation = off; SET LOCAL min_parallel_table_scan_size = 0");
            db.exec(copy_numbers("t (id)"));
            if (on_braid) check_workers_wrote(db, 200'000);
            db.exec(ending);
            db.exec("INSERT INTO t VALUES (0)");
            seen.push_back(statistics("reltuples, relpages, seq_scan, seq_tup_read, idx_scan, n_tup_ins, n_dead_tup"));
        }
        BOOST_TEST(seen[1] == seen[0], ending << ": " << seen[1] << ", but on stock " << seen[0]);
    }
}

BOOST_AUTO_TEST_SUITE_END()
