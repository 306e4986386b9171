// What a user stored with an earlier release opens whole in this one.
#include "fixtures/backfills.hpp"
#include "fixtures/tables.hpp"

namespace {

// As pg_dump wrote it from release 0.1.0, for a copy of ids 1 to 1,000 that had failed in its fifth batch.
const char* const format_1_dump = R"json({"name": "j", "turn": 0, "owner": "postgres", "format": 1, "paused": false,
    "started": true, "streams": [{"error": "new row for relation \"t\" violates check constraint \"picky\"",
    "number": 0, "paused": false, "source": "public.s", "target": "public.t", "batches": [{"slot": 0, "pending": true,
    "after_key": ["400"], "first_row": 400, "rows_done": 400, "up_to_key": ["500"], "rows_claimed": 100}],
    "last_key": ["1000"], "exhausted": false, "key_order": "integer", "statement": null, "batch_rows": 100,
    "error_code": "23514", "claimed_key": ["500"], "key_columns": ["id"], "search_path": "\"$user\", public, pg_temp",
    "source_name": "public.s", "rows_claimed": 500, "rows_estimated": 1000, "rows_per_second": -1}], "workers": 1,
    "step_rows": [700], "max_slot_wal": null, "step_streams": [0], "max_replica_lag": null, "rows_per_second": -1,
    "max_archive_backlog": null})json";

// Each of the extension's objects, with its definition and privileges.
const char* const objects = R"(
    SELECT pg_describe_object(classid, objid, 0), pg_get_functiondef(p.oid), p.proacl, c.relacl, pg_get_viewdef(c.oid),
           (SELECT array_agg((attname, atttypid::regtype, attnotnull) ORDER BY attnum) FROM pg_attribute
            WHERE attrelid = c.oid AND NOT attisdropped)
    FROM pg_depend LEFT JOIN pg_proc p ON classid = 'pg_proc'::regclass AND p.oid = objid
                   LEFT JOIN pg_class c ON classid = 'pg_class'::regclass AND c.oid = objid
    WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'pg_braid') ORDER BY 1)";

struct FirstRelease : Backfilling<> {
    FirstRelease() : objects_when_new(result_text(db.exec(objects))) {
        db.exec("DROP EXTENSION pg_braid; CREATE EXTENSION pg_braid VERSION '0.1.0'");
    }

    std::string objects_when_new;
};

}  // namespace

BOOST_AUTO_TEST_SUITE(upgrade)

BOOST_FIXTURE_TEST_CASE(library_serves_a_database_that_has_not_been_updated, FirstRelease) {
    create_target(db);
    create_source(db, 5000);
    load_in_parallel(db, "INSERT INTO t TABLE s", 5000);
    BOOST_TEST(count_rows(db, "braid.last_write_partitions()") == 4);
    BOOST_TEST(count_rows(db, "braid.write_blockers('t')") == 0);
    BOOST_TEST(count_rows(db, "braid.write_progress") == 0);
    BOOST_TEST(db.try_exec("TABLE braid.recent_writes").sqlstate == "42P01");

    db.exec("DROP TABLE s, t");
    create_copy_job(1000, 100);
    start();
    finish_copy();
}

BOOST_FIXTURE_TEST_CASE(job_that_is_half_done_finishes_exactly_once_after_the_update, FirstRelease) {
    create_copy_job(4000, 100);
    set("rows_per_second => 2000");
    start();
    wait_for("rows_done >= 1000");
    set("rows_per_second => 100");
    db.exec("ALTER EXTENSION pg_braid UPDATE");
    BOOST_TEST(count_rows(db, "t") < 4000);
    set("rows_per_second => -1");
    finish_copy();
}

BOOST_FIXTURE_TEST_CASE(updated_database_has_the_objects_of_a_new_one, FirstRelease) {
    db.exec("CREATE VIEW mine AS SELECT * FROM braid.write_blockers('pg_class'), braid.last_write()");
    BOOST_TEST(result_text(db.exec(objects)) != objects_when_new);
    db.exec("ALTER EXTENSION pg_braid UPDATE");
    BOOST_TEST(result_text(db.exec(objects)) == objects_when_new);
    BOOST_TEST(db.try_exec("TABLE mine").ok());
}

BOOST_FIXTURE_TEST_CASE(replaced_functions_keep_their_grants_and_their_callers, FirstRelease) {
    db.exec(
        R"(REVOKE ALL ON FUNCTION braid.backfill_add FROM PUBLIC; GRANT ALL ON FUNCTION braid.backfill_add TO pg_monitor;
               CREATE FUNCTION slow_down() RETURNS void RETURN braid.backfill_set('j', rows_per_second => 5);
               ALTER EXTENSION pg_braid UPDATE; SELECT braid.backfill_create('j'); SELECT slow_down())");
    BOOST_TEST(db.integer("SELECT rows_per_second FROM braid.backfill_jobs") == 5);
    const std::string dump = support::run({"pg_dump", "--schema-only", cluster->conninfo(database)});
    for (const std::string function : {"braid.backfill_add", "braid.backfill_mirror"}) {
        BOOST_TEST(db.text(compose("SELECT proacl FROM pg_proc WHERE oid = '{}'::regproc", function)) ==
                   "{postgres=X/postgres,pg_monitor=X/postgres}");
        BOOST_TEST(contains(dump, "GRANT ALL ON FUNCTION " + function));
    }
}

BOOST_FIXTURE_TEST_CASE(dump_in_format_1_is_restored_and_finished, Backfilling<>) {
    create_tables(1000);
    db.exec("INSERT INTO t (id, v) SELECT * FROM s WHERE id <= 400");
    db.exec(compose("INSERT INTO braid.backfill_dump VALUES ($dump${}$dump$)", format_1_dump));
    BOOST_TEST(progress("(position, error_code, rows_done)") == R"row(("(400)",23514,400))row");
    call("resume", "'s'");
    call("resume");
    finish_copy();
}

BOOST_AUTO_TEST_SUITE_END()
