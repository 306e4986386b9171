// An INSERT that is too small for workers is stored in batches by the leader, or else as on stock.
#include "fixtures/checks.hpp"
#include "fixtures/tables.hpp"
#include "fixtures/unforced.hpp"

namespace {

struct MiddleSize : Unforced {
    MiddleSize() { create_target(db); }

    // A batch logs a record for each page of the table, where stock logs one for each row.
    bool is_batched(const std::string& before, const std::string& insert = load) {
        BOOST_TEST(as_stock(insert, "BEGIN;" + before).verdict == "INSERT 0 3000");
        return 10 * wal_records(before, insert, "on") < 9 * wal_records(before, insert, "off");
    }

    std::int64_t wal_records(const std::string& before, const std::string& insert, const char* enabled) {
        db.exec(compose("BEGIN; {}; SET LOCAL braid.enable_write = {}", before, enabled));
        const std::string plan = db.text("EXPLAIN (ANALYZE, WAL, FORMAT JSON) " + insert);
        db.exec("ROLLBACK");
        return db.integer(compose("SELECT $p${}$p$::json -> 0 -> 'Plan' ->> 'WAL Records'", plan));
    }

    static constexpr const char* load =
        "INSERT INTO t SELECT id, id % 6, md5(id::text) FROM generate_series(1, 3000) id";
    static constexpr const char* counting =
        "CREATE FUNCTION so_far() RETURNS bigint LANGUAGE plpgsql AS $$BEGIN RETURN count(*) FROM t; END$$;";
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(early_batches, MiddleSize)

BOOST_AUTO_TEST_CASE(every_kind_of_index_and_layout_gets_stocks_rows) {
    db.exec(R"(
        DROP TABLE t1;
        CREATE TABLE t1 (gone int, v text, k int NOT NULL, id bigint NOT NULL);
        ALTER TABLE t1 DROP gone;
        ALTER TABLE t ATTACH PARTITION t1 FOR VALUES IN (1);
        ALTER TABLE t ADD CHECK (v <> ''), ADD twice bigint GENERATED ALWAYS AS (2 * id) STORED;
        CREATE INDEX ON t (twice DESC) INCLUDE (k);
        CREATE UNIQUE INDEX ON t (k, lower(v)) WHERE id > 10)");
    BOOST_TEST(is_batched(""));
    for (const IndexKind& kind : index_kinds()) db.exec(kind.create_on("t"));
    const std::string source =
        compose("SELECT id, id::int % 6, {} FROM generate_series(1::bigint, 3000) id", toasted_every(500));
    BOOST_TEST(db.exec("INSERT INTO t " + source).tag == "INSERT 0 3000");
    BOOST_TEST(db.text("SELECT (rows, worker_rows) FROM braid.last_write()") == "(3000,0)");
    check_holds(db, "t", compose("(SELECT *, 2 * id FROM ({}) made)", source));
}

BOOST_AUTO_TEST_CASE(bad_row_fails_as_on_stock) {
    const auto verdict = [&](const std::string& before, const std::string& insert = load) {
        return as_stock(insert, "BEGIN;" + before).verdict;
    };
    BOOST_TEST(verdict("INSERT INTO t VALUES (2999, 5)") == "23505");
    BOOST_TEST(verdict("CREATE UNIQUE INDEX ON t ((id % 2400), k)") == "23505");
    BOOST_TEST(verdict("ALTER TABLE t2 ADD CHECK (id < 2000)") == "23514");
    BOOST_TEST(verdict("ALTER TABLE t2 ADD EXCLUDE ((id % 2400) WITH =)") == "23P01");
    BOOST_TEST(verdict("", "INSERT INTO t SELECT nullif(id, 2000), 0 FROM generate_series(1, 3000) id") == "23502");
    BOOST_TEST(verdict("", "INSERT INTO t0 SELECT id, id / 2000 FROM generate_series(1, 3000) id") == "23514");
    BOOST_TEST(verdict("DROP TABLE td", "INSERT INTO t SELECT id, id / 700 FROM generate_series(1, 3000) id") ==
               "23514");
}

BOOST_AUTO_TEST_CASE(code_that_reads_the_target_sees_every_earlier_row) {
    db.exec(counting);
    BOOST_TEST(!is_batched("", "INSERT INTO t SELECT id, 0, so_far() FROM generate_series(1, 3000) id"));

    // Only the last leaf has such code, so batches have begun by its first row.
    const std::string insert = "INSERT INTO t SELECT id, id / 2990 FROM generate_series(1, 3000) id";
    BOOST_TEST(is_batched("ALTER TABLE t1 ADD CHECK (so_far() = id - 1)", insert));
    BOOST_TEST(is_batched(R"(
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN NEW.v := so_far(); RETURN NEW; END$$;
        CREATE TRIGGER note BEFORE INSERT ON t1 FOR EACH ROW EXECUTE FUNCTION note())",
                          insert));
}

BOOST_AUTO_TEST_CASE(steps_after_each_row_keep_the_stock_path) {
    BOOST_TEST(!is_batched("", std::string(load) + " RETURNING id"));
    BOOST_TEST(!is_batched("ALTER TABLE t ADD UNIQUE (v, k) DEFERRABLE"));
    BOOST_TEST(!is_batched(R"(
        CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN ASSERT count(*) = 3000 FROM added; RETURN NULL; END$$;
        CREATE TRIGGER look AFTER INSERT ON t REFERENCING NEW TABLE added EXECUTE FUNCTION look())"));
    db.exec("CREATE VIEW low AS SELECT * FROM t WHERE id < 2000 WITH CHECK OPTION");
    BOOST_TEST(as_stock("INSERT INTO low SELECT id, 0 FROM generate_series(1, 3000) id").verdict == "44000");
}

BOOST_AUTO_TEST_CASE(estimate_alone_starts_no_worker) {
    db.exec("CREATE INDEX ON s (id); INSERT INTO t VALUES (119990, 0); ANALYZE t");
    const std::string plan =
        result_text(db.exec("EXPLAIN ANALYZE INSERT INTO t SELECT * FROM s WHERE id > (SELECT max(id) FROM t)"));
    BOOST_TEST((contains(plan, "Rounds: 0") && !contains(plan, "Workers")), plan);
}

// No machine is so fast that this takes less than the time that workers are worth.
BOOST_AUTO_TEST_CASE(load_that_proves_large_goes_on_with_the_full_path) {
    const std::string insert = "INSERT INTO t SELECT id, id % 4, 'v' FROM generate_series(1, (SELECT 500000)) id";
    BOOST_TEST(contains(result_text(db.exec("EXPLAIN (ANALYZE, TIMING OFF) " + insert)), "Rounds: 1"));
    BOOST_TEST(db.integer("SELECT rows FROM braid.last_write()") == 500'000);
    check_holds(db, "t", "(SELECT id::bigint, id % 4, 'v' FROM generate_series(1, 500000) id)");
}

BOOST_AUTO_TEST_SUITE_END()
