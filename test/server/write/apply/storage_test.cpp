// Several processes writing one heap, TOAST table or index under one transaction id must leave them sound.
#include "fixtures/checks.hpp"
#include "fixtures/fixture.hpp"
#include "fixtures/tables.hpp"

BOOST_FIXTURE_TEST_SUITE(storage, Server)

// The leader extends a relation that it created without the extension lock, which workers rely on.
BOOST_AUTO_TEST_CASE(table_created_in_the_loading_transaction_stays_sound) {
    create_source(db, 100'000, "0", toasted_every(100));
    stop_forcing(db);
    db.exec("SET braid.write_routing = round_robin");
    for (int round = 0; round < 2; ++round) {
        db.exec("BEGIN");
        create_target(db);
        load_in_parallel(db, "INSERT INTO t SELECT * FROM s", 100'000);
        db.exec("COMMIT");
        check_holds(db, "t", "s");
        db.exec("DROP TABLE t");
    }
}

// Sparse pages outrun those added ahead, so the leader extends the file itself. No worker may do so meanwhile.
BOOST_AUTO_TEST_CASE(new_table_is_not_grown_from_outside_its_lane) {
    create_source(db, 100'000, "0");
    stop_forcing(db);
    db.exec("SET braid.write_routing = round_robin");
    for (int round = 0; round < 3; ++round) {
        db.exec("BEGIN; CREATE TABLE t (LIKE s) WITH (fillfactor = 10)");
        load_in_parallel(db, "INSERT INTO t SELECT * FROM s", 100'000);
        db.exec("COMMIT");
        check_holds(db, "t", "s");
        db.exec("DROP TABLE t");
    }
}

// A row too big for a batch is written by its producer, here the leader, while workers extend the same new files.
BOOST_AUTO_TEST_CASE(oversized_rows_into_a_new_table_do_not_race_with_workers) {
    const std::string rows =
        "(SELECT id, 0, repeat(md5(id::text), CASE WHEN id % 100 = 0 THEN 5000 ELSE 100 END) "
        "FROM generate_series(1, 3000) id)";
    db.exec("SET braid.write_mem = '1MB'; SET braid.write_routing = round_robin; BEGIN");
    create_target(db);
    load_in_parallel(db, "INSERT INTO t " + rows, 3000);
    db.exec("COMMIT");
    check_holds(db, "t", rows);
}

// BRIN skips the extension lock on a new index in every version. It only grows when rows land in summarized ranges.
BOOST_AUTO_TEST_CASE(indexes_created_in_the_loading_transaction_stay_sound) {
    create_source(db, 60'000, "0", "repeat(md5(id::text), 8)");
    db.exec("CREATE TABLE t WITH (vacuum_truncate = off) AS TABLE s; DELETE FROM t");
    db.exec("VACUUM t");
    stop_forcing(db);
    db.exec("SET braid.write_routing = round_robin; BEGIN; CREATE INDEX ON t (id)");
    db.exec(compose("CREATE INDEX ON t USING brin (({}), v) WITH (pages_per_range = 1)", index_kind("brin").key));
    load_in_parallel(db, "INSERT INTO t SELECT * FROM s", 60'000);
    db.exec("COMMIT");
    check_holds(db, "t", "s");
}

// Pending-list cleanup is guarded by a page lock, and page locks do not conflict among a leader and its workers.
BOOST_AUTO_TEST_CASE(gin_pending_list_survives_a_hot_leaf) {
    create_target(db);
    create_source(db, 30'000, "CASE WHEN id % 10 = 0 THEN id / 10 % 4 ELSE 0 END");
    db.exec(index_kind("gin").create_on("t"));
    db.exec("SET gin_pending_list_limit = '64kB'; SET braid.write_routing = round_robin");
    load_in_parallel(db, "INSERT INTO t SELECT * FROM s", 30'000);
    BOOST_TEST(last_writers(db, "t0") > 1);
    BOOST_TEST(db.integer("SELECT gin_clean_pending_list('t0_array_idx')") == 0);
    check_holds(db, "t", "s");
}

// Past those that get sorted runs, one has to use its list.
BOOST_AUTO_TEST_CASE(leaf_with_nine_gin_indexes_takes_one_writer_at_a_time) {
    create_source(db, 12'000);
    db.exec("CREATE TABLE t (LIKE s); SET gin_pending_list_limit = '64kB'; SET braid.write_routing = round_robin");
    for (int i = 0; i < 9; ++i) db.exec(index_kind("gin").create_on("t"));
    BOOST_TEST(count_rows(db, "braid.write_blockers('t') WHERE reason ~ 'one writer at a time'") == 9);
    load_in_parallel(db, "INSERT INTO t SELECT * FROM s", 12'000);
    check_holds(db, "t", "s");
}

BOOST_AUTO_TEST_CASE(gin_runs_keep_nulls_empty_values_several_columns_and_a_predicate) {
    create_source(db, 20'000);
    db.exec(R"(
        CREATE TABLE t (id bigint, tags bigint[], words jsonb);
        CREATE INDEX ON t USING gin (tags, words) WHERE id % 5 > 0;
        SET braid.write_mem = '1MB';
        CREATE VIEW made AS SELECT id, CASE id % 7 WHEN 0 THEN NULL WHEN 1 THEN '{}' ELSE ARRAY[id % 3, NULL, id] END,
                                   jsonb_build_object('k', k, v, id) FROM s)");
    load_in_parallel(db, "INSERT INTO t TABLE made", 20'000);
    db.exec("UPDATE t SET id = id + 1 WHERE id % 2 = 0");
    for (const char* condition :
         {"tags @> '{1}'", "tags <@ '{}'", "tags @> '{}'", R"(words @> '{"k": 2}' AND tags && '{0}')"}) {
        const std::string rows = compose("(SELECT * FROM t WHERE id % 5 > 0 AND {})", condition);
        db.exec("SET enable_seqscan = off; SET enable_bitmapscan = on");
        BOOST_TEST(contains(result_text(db.exec("EXPLAIN " + rows)), "Bitmap Index Scan"));
        const std::string through_index = checksum(db, rows);
        db.exec("SET enable_seqscan = on; SET enable_bitmapscan = off");
        BOOST_TEST(through_index == checksum(db, rows), condition);
    }
}

BOOST_AUTO_TEST_CASE(every_index_method_takes_several_writers_on_one_leaf) {
    create_source(db, 25'000);
    db.exec("SET braid.write_routing = round_robin");
    for (const IndexKind& kind : index_kinds()) {
        BOOST_TEST_CONTEXT(kind.method) {
            db.exec("CREATE TABLE t (LIKE s); CREATE INDEX ON t (v)");
            db.exec(kind.create_on("t"));
            load_in_parallel(db, "INSERT INTO t SELECT * FROM s", 25'000);
            BOOST_TEST(last_writers(db) > 1);
            check_holds(db, "t", "s");
            db.exec("DROP TABLE t");
        }
    }
}

// With no WAL, GiST detects concurrent page splits by made-up LSNs.
BOOST_AUTO_TEST_CASE(unlogged_gist_index_stays_sound) {
    create_source(db, 25'000);
    db.exec("SET braid.write_routing = round_robin; CREATE UNLOGGED TABLE t (LIKE s)");
    db.exec(index_kind("gist").create_on("t"));
    load_in_parallel(db, "INSERT INTO t SELECT * FROM s", 25'000);
    check_holds(db, "t", "s");
}

BOOST_AUTO_TEST_CASE(several_writers_share_one_toast_table) {
    create_target(db);
    create_source(db, 4000, "0", toasted_every(1));
    db.exec("SET braid.write_routing = round_robin");
    load_in_parallel(db, "INSERT INTO t SELECT * FROM s", 4000);
    BOOST_TEST(last_writers(db, "t0") > 1);
    BOOST_TEST(db.integer("SELECT pg_relation_size(reltoastrelid) FROM pg_class WHERE relname = 't0'") > 4000 * 4800);

    // The copies must not point into the source's TOAST table.
    const std::string expected = checksum(db, "s");
    db.exec("DROP TABLE s");
    BOOST_TEST(checksum(db, "t") == expected);
    check_integrity(db, "t");
}

// These values live in the leader's local buffers, which a worker cannot read.
BOOST_AUTO_TEST_CASE(toasted_values_of_a_temporary_source_reach_workers) {
    create_target(db);
    db.exec(
        "SET temp_buffers = '64MB';"
        "CREATE TEMP TABLE fresh (LIKE t INCLUDING STORAGE);"
        "INSERT INTO fresh SELECT id, id % 4, repeat(md5(id::text), 3200) FROM generate_series(1, 100) id");
    load_in_parallel(db, "INSERT INTO t SELECT * FROM fresh", 100);
    check_holds(db, "t", "fresh");
}

// PL/pgSQL keeps arrays and records in an expanded form, which is a pointer into the leader's memory.
BOOST_AUTO_TEST_CASE(expanded_values_reach_workers) {
    db.exec("CREATE TYPE pair AS (number int, word text); CREATE TABLE t (id bigint, numbers int[], pair pair)");
    db.exec(R"(DO $$
        DECLARE numbers int[] := ARRAY[1]; couple pair;
        BEGIN
            numbers[2] := 2;
            couple.number := 3;
            couple.word := 'four';
            INSERT INTO t SELECT id, numbers, couple FROM generate_series(1, 2000) id;
        END $$)");
    check_workers_wrote(db, 2000);
    check_holds(db, "t", "(SELECT id, ARRAY[1, 2], (3, 'four')::pair FROM generate_series(1, 2000) id)");
}

BOOST_AUTO_TEST_CASE(temporary_target_is_never_written_by_a_worker) {
    create_source(db, 2000, "0", toasted_every(10));
    db.exec("CREATE TEMP TABLE t (LIKE s); INSERT INTO t SELECT * FROM s");
    BOOST_TEST(result_text(db.exec("SELECT worker_rows, fallback_reasons FROM braid.last_write()")) == "0|{}");
    check_holds(db, "t", "s");
}

// Each open leaf pins a buffer, and may be extended by more pages than it goes on to fill.
BOOST_FIXTURE_TEST_CASE(many_leaves_fit_few_shared_buffers_and_do_not_bloat, UnsharedServer) {
    db.exec("CREATE TABLE t (id bigint, k int, v char(200)) PARTITION BY LIST (k)");
    for (int k = 0; k < 400; ++k) db.exec(compose("CREATE TABLE t{} PARTITION OF t FOR VALUES IN ({})", k, k));
    create_source(db, 100'000, "id % 400");
    const std::string size = "SELECT sum(pg_relation_size(relid)) FROM pg_partition_tree('t')";

    const double stock_size = on_stock(db, [&] {
        db.exec("BEGIN; TRUNCATE t; INSERT INTO t SELECT * FROM s");
        const double bytes = db.real(size);
        db.exec("ROLLBACK");
        return bytes;
    });

    // Fewer buffers than leaves.
    cluster->restart({{"shared_buffers", "3MB"}});
    db = connect();
    db.exec("SET parallel_leader_participation = off");
    load_in_parallel(db, "INSERT INTO t SELECT * FROM s", 100'000);
    BOOST_TEST(db.real(size) <= 1.1 * stock_size);
    BOOST_TEST(checksum(db, "(SELECT id, k, v::text FROM t)") == checksum(db, "s"));
}

BOOST_AUTO_TEST_SUITE_END()
