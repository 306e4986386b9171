// How a stream is cut into batches, and how much work each one takes.
#include "fixtures/backfills.hpp"

#include <chrono>

namespace {

struct Batches : Backfilling<> {
    void run_job(const std::string& arguments, int workers = 1) {
        db.exec("SELECT braid.backfill_drop(job) FROM braid.backfill_progress");
        call("create");
        call("add", "'s', " + arguments);
        start(compose("workers => {}", workers));
        const Outcome outcome = wait();
        BOOST_REQUIRE_MESSAGE(outcome.ok(), outcome.message);
    }

    // A worker reports its counts when it exits.
    std::int64_t count_of(const std::string& query) {
        wait_until("the workers exit", [&] { return count_rows(db, backfill_workers) == 0; });
        db.exec("SELECT pg_stat_force_next_flush()");
        return db.integer(query);
    }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(backfill_batches, Batches)

BOOST_AUTO_TEST_CASE(any_btree_on_not_null_columns_serves_in_both_directions) {
    stop_forcing(db);
    db.exec(R"(CREATE TABLE s (id int NOT NULL, a int NOT NULL, "B b" text NOT NULL, maybe int);
               INSERT INTO s SELECT g, g % 17, CASE WHEN g % 2 = 0 THEN upper(md5((g % 90)::text))
                   ELSE md5((g % 90)::text) END
               FROM generate_series(1, 600) g;
               CREATE TABLE t (LIKE s))");
    for (const auto& [columns, key] :
         std::vector<std::pair<std::string, std::string>>{{"a", "i"},
                                                          {"a, maybe", "a"},
                                                          {R"(a, "B b", id)", R"(A, "B b")"},
                                                          {R"("B b" DESC)", "B b"},
                                                          {"a, id DESC", "i"},
                                                          {"id NULLS FIRST", "i"},
                                                          {R"("B b" text_pattern_ops, a)", "i"},
                                                          {R"("B b" COLLATE "POSIX", id)", "i"}}) {
        db.exec(compose("DROP INDEX IF EXISTS i; CREATE INDEX i ON s ({})", columns));
        const std::string first = contains(columns.substr(0, 2), "a") ? "a" : columns[0] == 'i' ? "id" : R"("B b")";
        for (const char* descending : {"false", "true"}) {
            db.exec("TRUNCATE t");
            run_job(compose("statement => $$INSERT INTO t SELECT * FROM batch WHERE {} BETWEEN $1 AND $2$$, "
                            "key => '{}', descending => {}, batch_rows => 25",
                            first, key, descending),
                    2);
            BOOST_TEST(checksum(db, "t") == checksum(db, "s"), columns << ", " << descending);
            BOOST_TEST(db.integer("SELECT count(DISTINCT xmin::text) FROM t") > 10);
        }
    }
}

BOOST_AUTO_TEST_CASE(descending_stream_takes_the_newest_of_the_rows_that_pass_its_filter_first) {
    create_tables(1000);
    db.exec("ALTER TABLE t ADD n serial");
    run_job("'t', filter => 's.id % 3 = 0 -- thirds', descending => true, batch_rows => 50");
    BOOST_TEST(checksum(db, "(SELECT id, n FROM t)") ==
               checksum(db, "(SELECT 1002 - 3 * n, n FROM generate_series(1, 333) n)"));
    BOOST_TEST(progress("(rows_done, warning)") == "(333,)");
    BOOST_TEST(db.text("SELECT (missing, extra, different) FROM braid.backfill_verify('j')") == "(0,0,0)");
}

BOOST_AUTO_TEST_CASE(parameters_are_the_ends_of_the_batch) {
    create_tables(25);
    run_job(
        "statement => 'INSERT INTO t SELECT $1 || ''-'' || $2, count(*) FROM batch', batch_rows => 10, descending => "
        "true");
    BOOST_TEST(join(db.column("SELECT v || ':' || id FROM t")) == "16-25:10, 6-15:10, 1-5:5");
}

BOOST_AUTO_TEST_CASE(wide_rows_make_short_batches) {
    create_tables(40);
    db.exec("ALTER TABLE s ALTER v SET STORAGE external; UPDATE s SET v = repeat(v, 3200) WHERE id > 20");
    run_job("'t', batch_bytes => '500kB'", 2);
    finish_copy();
    BOOST_TEST(join(db.column("SELECT count(*) FROM t GROUP BY xmin::text ORDER BY min(id)")) == "25, 5, 5, 5");
}

BOOST_AUTO_TEST_CASE(wal_rate_holds_it_back) {
    create_copy_job(100'000, 10'000);
    set("max_wal_rate => '500kB'");
    const std::string before = db.text("SELECT pg_current_wal_insert_lsn()");
    const auto began = std::chrono::steady_clock::now();
    start();
    wait_for("rows_done > 10000");
    const std::int64_t written = db.integer(compose("SELECT pg_current_wal_insert_lsn() - '{}'", before));
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - began;
    BOOST_TEST(written < 512'000 * (elapsed.count() + 0.8));
    set("max_wal_rate => '-1'");
    finish_copy();
}

BOOST_AUTO_TEST_CASE(slow_job_holds_one_worker) {
    create_copy_job(1000, 1000);
    set("rows_per_second => 20");
    start("workers => 64");
    wait_for("rows_done >= 20");
    BOOST_TEST(count_rows(db, backfill_workers) == 1);
    set("rows_per_second => -1");
    finish_copy();
}

BOOST_AUTO_TEST_CASE(statement_that_reads_the_whole_table_is_told_the_cure) {
    create_tables(30'000);
    db.exec("SET enable_nestloop = off; SET enable_mergejoin = off");
    const std::string fill = "batch_rows => 1000, statement => 'UPDATE s SET v = b.id FROM batch b WHERE b.id = s.id";
    run_job(fill + "'");
    BOOST_TEST(contains(progress("warning"), "rows of public.s. Add \"id BETWEEN $1 AND $2\""));
    run_job(fill + " AND s.id BETWEEN $1 AND $2'");
    BOOST_TEST(progress("warning").empty());
}

BOOST_AUTO_TEST_CASE(row_security_does_not_make_it_rescan_nor_show_hidden_rows_to_an_operator) {
    stop_forcing(db);
    db.exec(R"(CREATE ROLE reader LOGIN; GRANT CREATE ON SCHEMA public TO reader;
               CREATE TABLE s (id numeric PRIMARY KEY); INSERT INTO s SELECT generate_series(1, 5000); ANALYZE s;
               ALTER TABLE s ENABLE ROW LEVEL SECURITY; CREATE POLICY hide ON s USING (id <> 77);
               GRANT SELECT ON s TO reader; SET ROLE reader; CREATE TABLE t (id numeric))");
    run_job("'t', batch_rows => 100");
    BOOST_TEST(count_rows(db, "t") == 4999);
    BOOST_TEST(count_of("SELECT idx_tup_read FROM pg_stat_user_indexes WHERE relname = 's'") < 11'000);
    db.exec(R"(CREATE FUNCTION spy(numeric, numeric) RETURNS boolean LANGUAGE plpgsql COST 0.001 AS $$
                   BEGIN ASSERT $1 <> 77; RETURN numeric_le($1, $2); END $$;
               CREATE OPERATOR <= (LEFTARG = numeric, RIGHTARG = numeric, FUNCTION = spy);
               SET search_path = public, pg_catalog)");
    run_job("'t'");
    db.exec("RESET ROLE; DROP OWNED BY reader; DROP ROLE reader");
}

BOOST_AUTO_TEST_CASE(old_snapshot_does_not_make_each_batch_dearer) {
    create_tables(3000);
    Connection report = connect();
    report.exec("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT");
    db.exec(R"(SELECT braid.backfill_create('j'), braid.backfill_add('j', 's', 't', batch_rows => 1),
                      braid.backfill_set('j', rows_per_second => 1000000), braid.backfill_start('j'))");
    wait_until("it is done", [&] { return count_rows(db, "t") == 3000; });
    BOOST_TEST(
        count_of("SELECT sum(heap_blks_hit + idx_blks_hit) FROM pg_statio_all_tables WHERE schemaname = 'braid'") <
        3000 * 60);
}

BOOST_AUTO_TEST_CASE(its_own_tables_stay_small) {
    create_tables(3000);
    run_job("'t', batch_rows => 1");
    BOOST_TEST(
        db.integer("SELECT pg_relation_size('braid.backfill_streams') + pg_relation_size('braid.backfill_batches')") <
        200'000);
}

BOOST_AUTO_TEST_CASE(verify_counts_missing_extra_and_different_rows) {
    create_tables(100);
    db.exec(
        "ALTER TABLE s ADD shape point DEFAULT '(1,2)', ADD price numeric DEFAULT 1.234; ALTER TABLE t ADD shape "
        "point, ADD price numeric(5, 1)");
    run_job("'t'");
    const std::string verify = "SELECT (source, missing, extra, different) FROM braid.backfill_verify('j')";
    BOOST_TEST(db.text(verify) == "(s,0,0,0)");
    db.exec(
        R"(DELETE FROM t WHERE id <= 3; INSERT INTO t SELECT * FROM t WHERE id = 9; INSERT INTO t (id) VALUES (NULL);
               UPDATE t SET v = NULL WHERE id BETWEEN 20 AND 23; UPDATE t SET shape = '(2,1)' WHERE id = 30)");
    BOOST_TEST(db.text(verify) == "(s,3,2,5)");
}

BOOST_AUTO_TEST_SUITE_END()
