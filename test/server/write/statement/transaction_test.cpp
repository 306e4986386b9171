// Workers write inside the caller's transaction: its snapshots, command ids, savepoints and constraints.
#include "fixtures/checks.hpp"
#include "fixtures/fixture.hpp"
#include "fixtures/pause.hpp"
#include "fixtures/tables.hpp"

namespace {

constexpr int rows = 20'000;

struct Tables : Server {
    Tables() {
        create_target(db);
        create_source(db, rows);
    }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(transaction, Tables)

BOOST_AUTO_TEST_CASE(next_statement_sees_the_rows_and_rollback_removes_them) {
    db.exec("BEGIN");
    load_in_parallel(db, "INSERT INTO t SELECT * FROM s", rows);
    BOOST_TEST(count_rows(db, "t") == rows);
    BOOST_TEST(count_rows(db, "t WHERE xmin = pg_current_xact_id()::xid") == rows);
    db.exec("ROLLBACK");
    BOOST_TEST(count_rows(db, "t") == 0);
}

BOOST_AUTO_TEST_CASE(another_session_never_sees_part_of_a_load) {
    Connection reader = connect();
    db.exec("BEGIN");
    db.send("INSERT INTO t SELECT * FROM s");
    while (db.busy()) BOOST_TEST_REQUIRE(count_rows(reader, "t") == 0);
    BOOST_TEST(db.wait().ok());
    check_workers_wrote(db, rows);

    // The workers have ended their own transactions by now.
    BOOST_TEST(count_rows(reader, "t") == 0);
    db.exec("COMMIT");
    BOOST_TEST(count_rows(reader, "t") == rows);
}

// The trigger moves the command counter past the statement's own id, and the update leaves combo command ids.
BOOST_AUTO_TEST_CASE(self_insert_after_a_writing_statement_trigger_reads_what_stock_reads) {
    db.exec(R"(
        CREATE FUNCTION add_marker() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            INSERT INTO t0 VALUES (-1 - (SELECT count(*) FROM t), 0, 'marker');
            RETURN NULL;
        END $$;
        CREATE TRIGGER add_marker BEFORE INSERT ON t EXECUTE FUNCTION add_marker())");
    const auto load_update_and_load_again = [&] {
        db.exec(
            "BEGIN; INSERT INTO t SELECT * FROM s; UPDATE t SET v = 'updated' WHERE id % 3 = 0;"
            "INSERT INTO t SELECT id + 1000000, k, v FROM t");
        const std::string contents = checksum(db, "(SELECT tableoid, cmin, * FROM t)");
        db.exec("ROLLBACK");
        return contents;
    };
    const std::string expected = on_stock(db, load_update_and_load_again);
    BOOST_TEST(load_update_and_load_again() == expected);
    check_workers_wrote(db, rows + 1);
}

BOOST_AUTO_TEST_CASE(cursor_opened_before_a_load_does_not_see_it) {
    db.exec("BEGIN; INSERT INTO t VALUES (0, 0, 'first'); DECLARE earlier CURSOR FOR SELECT count(*) FROM t");
    load_in_parallel(db, "INSERT INTO t SELECT * FROM s", rows);
    BOOST_TEST(db.integer("FETCH earlier") == 1);
}

BOOST_AUTO_TEST_CASE(rollback_to_a_savepoint_undoes_only_the_load_inside_it) {
    db.exec("BEGIN; SAVEPOINT outer_one");
    load_in_parallel(db, "INSERT INTO t SELECT * FROM s WHERE id <= 5000", 5000);
    db.exec("SAVEPOINT inner_one");
    load_in_parallel(db, "INSERT INTO t SELECT * FROM s WHERE id > 5000", rows - 5000);
    db.exec("ROLLBACK TO inner_one");
    load_in_parallel(db, "INSERT INTO t SELECT * FROM s WHERE id > 15000", rows - 15'000);
    db.exec("RELEASE outer_one; COMMIT");
    check_holds(db, "t", "(SELECT * FROM s WHERE id <= 5000 OR id > 15000)");
}

BOOST_AUTO_TEST_CASE(exception_block_discards_a_failed_load_and_goes_on) {
    db.exec(R"(DO $$
        BEGIN
            INSERT INTO t SELECT * FROM s UNION ALL SELECT 7, 3, 'again';
            RAISE 'the duplicate was accepted';
        EXCEPTION WHEN unique_violation THEN
            INSERT INTO t SELECT * FROM s;
        END $$)");
    check_workers_wrote(db, rows);
    check_holds(db, "t", "s");
}

// A worker that outlived the error would write under an aborted id, into files that the abort unlinks.
BOOST_AUTO_TEST_CASE(error_in_the_leader_ends_every_worker_before_it_is_reported) {
    for (const char* begin : {"BEGIN", "BEGIN; SAVEPOINT attempt"}) {
        BOOST_TEST_CONTEXT(begin) {
            Gate gate(*this, 10'000);
            LoadWatcher watcher(*this, db);
            db.exec(begin);
            db.exec("CREATE TABLE doomed (id bigint PRIMARY KEY, share int)");
            db.send("INSERT INTO doomed SELECT id, 1 / (id - 20000) FROM generate_series(1, 30000) id WHERE " +
                    gate.condition());
            watcher.wait_until_stalled_with_workers();
            gate.open();
            BOOST_TEST(db.wait().sqlstate == "22012");
            db.exec("ROLLBACK");
            BOOST_TEST(watcher.worker_pids().empty());
        }
    }
    load_in_parallel(db, "INSERT INTO t SELECT * FROM s", rows);
}

BOOST_AUTO_TEST_CASE(duplicate_pair_is_caught_whichever_writers_get_it) {
    db.exec("SET braid.write_routing = round_robin");
    load_in_parallel(db, "INSERT INTO t SELECT * FROM s WHERE id <= 4000", 4000);
    for (int original = 1; original <= 4000; original += 333) {
        db.exec("TRUNCATE t");
        const Outcome outcome = db.try_exec(compose(
            "INSERT INTO t SELECT * FROM s WHERE id <= 4000 UNION ALL SELECT {}, {}, 'again'", original, original % 4));
        BOOST_TEST(outcome.sqlstate == "23505");
        BOOST_TEST(contains(outcome.message, "parallel worker"), outcome.message);
        BOOST_TEST(count_rows(db, "t") == 0);
    }
}

BOOST_AUTO_TEST_CASE(overlapping_ranges_are_caught_whichever_writers_get_them) {
    db.exec(
        "SET braid.write_routing = round_robin;"
        "CREATE TABLE bookings (during int8range, EXCLUDE USING gist (during WITH &&))");
    const std::string disjoint = "INSERT INTO bookings SELECT int8range(2 * id, 2 * id + 2) FROM s WHERE id <= 2000";
    load_in_parallel(db, disjoint, 2000);
    for (int start = 3; start <= 4000; start += 444) {
        db.exec("TRUNCATE bookings");
        const Outcome outcome =
            db.try_exec(compose("{} UNION ALL SELECT int8range({}, {})", disjoint, start, start + 2));
        BOOST_TEST(outcome.sqlstate == "23P01");
        BOOST_TEST(contains(outcome.message, "parallel worker"), outcome.message);
        BOOST_TEST(count_rows(db, "bookings") == 0);
    }
}

BOOST_AUTO_TEST_CASE(duplicate_under_a_deferred_key_fails_at_commit) {
    db.exec("CREATE TABLE lenient (id bigint UNIQUE DEFERRABLE INITIALLY DEFERRED)");
    db.exec("BEGIN; INSERT INTO lenient SELECT id FROM s UNION ALL SELECT 7");
    check_workers_wrote(db, rows + 1);
    BOOST_TEST(db.try_exec("COMMIT").sqlstate == "23505");
    BOOST_TEST(count_rows(db, "lenient") == 0);
}

BOOST_AUTO_TEST_CASE(do_nothing_keeps_one_row_of_a_duplicate_pair) {
    load_in_parallel(db, "INSERT INTO t SELECT * FROM s UNION ALL SELECT 7, 3, 'b' ON CONFLICT DO NOTHING", rows);
    check_holds(db, "t", "s");
}

BOOST_AUTO_TEST_CASE(do_update_refuses_a_duplicate_pair) {
    const Outcome outcome = db.try_exec(
        "INSERT INTO t SELECT * FROM s UNION ALL SELECT 7, 3, 'b' "
        "ON CONFLICT (id, k) DO UPDATE SET v = excluded.v");
    BOOST_TEST(outcome.sqlstate == "21000");
    BOOST_TEST(count_rows(db, "t") == 0);
}

BOOST_AUTO_TEST_CASE(statement_prepared_by_a_driver_loads_in_parallel_every_time) {
    db.prepare("load", "INSERT INTO t SELECT * FROM s WHERE id % 8 = $1");
    // The server considers a generic plan from the sixth execution on.
    for (int slice = 0; slice < 8; ++slice) {
        BOOST_TEST(db.exec_prepared("load", {std::to_string(slice)}).tag == compose("INSERT 0 {}", rows / 8));
        check_workers_wrote(db, rows / 8);
    }
    check_holds(db, "t", "s");
}

BOOST_AUTO_TEST_SUITE_END()
