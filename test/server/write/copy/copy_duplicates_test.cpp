// An index error names the line that stock names, whichever row reached the index first.
#include "fixtures/checks.hpp"
#include "fixtures/unforced.hpp"

namespace {

struct Repeating : Unforced {
    static constexpr int lines = 40'000;

    // The line `later` repeats the key of the line `earlier`. A key's second column is scattered, and the third is
    // long.
    static std::string copy_with_repeat(int earlier, int later, int count = lines) {
        return compose(
            R"(COPY t (id, k, v) FROM PROGRAM $$awk 'BEGIN { for (n = 1; n <= {}; n++) { id = n == {} ? {} : n; )"
            R"(printf "%d\t%d\t%040d\n", id, id * id % 7, id } }'$$)",
            count, later, earlier);
    }

    // Rows in neighbouring chunks are stored in either order, so some of these runs meet the later one first.
    void check_names_later_line(const std::string& start, const std::string& sqlstate = "23505") {
        BOOST_TEST_CONTEXT(start) {
            for (int earlier = 6000; earlier < 36'000; earlier += 3700) {
                const Result result = attempt(copy_with_repeat(earlier, earlier + 900), true, start);
                BOOST_TEST(result.verdict == sqlstate, result.message);
                BOOST_TEST(contains(result.message, compose("COPY t, line {}\n", earlier + 900)), result.message);
            }
            in_parallel_as_stock(copy_with_repeat(0, 0), start);
        }
    }

    void create_partitioned_target() {
        db.exec(
            "CREATE TABLE t (id int, k int, v text, PRIMARY KEY (id, k)) PARTITION BY HASH (k);"
            "CREATE TABLE t0 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 0);"
            "CREATE TABLE t1 PARTITION OF t FOR VALUES WITH (MODULUS 2, REMAINDER 1)");
    }
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(copy_duplicates, Repeating)

BOOST_AUTO_TEST_CASE(later_line_is_named_for_every_kind_of_key) {
    const std::string table = "CREATE TABLE t (id int, k int, v text);";
    for (const auto& [key, sqlstate] : {
             std::pair{"ALTER TABLE t ADD PRIMARY KEY (id)", "23505"},
             {"CREATE UNIQUE INDEX ON t (lower(v)) WHERE id > 0", "23505"},
             {"ALTER TABLE t ADD extra int, ADD UNIQUE NULLS NOT DISTINCT (extra, id)", "23505"},
             {"ALTER TABLE t ADD EXCLUDE USING hash (v WITH =)", "23P01"},
             {"ALTER TABLE t ADD number serial, ADD UNIQUE (id)", "23505"},
         }) {
        db.exec("DROP TABLE IF EXISTS t;" + table + key);
        check_names_later_line(
            "BEGIN; SELECT setval(seqrelid, 1) FROM pg_sequence WHERE seqrelid::regclass::text ^@ 't_'", sqlstate);
    }
}

BOOST_AUTO_TEST_CASE(later_line_is_named_in_partitions_and_in_a_reload) {
    create_partitioned_target();
    check_names_later_line("BEGIN");
    check_names_later_line("BEGIN; TRUNCATE t");
    const std::string load = copy_with_repeat(100, 39'000);
    const std::string detail = "already exists.\nCONTEXT:  COPY t, line 39000\n";
    BOOST_TEST(contains(attempt(load, true, "BEGIN; TRUNCATE t").message, detail));
    BOOST_TEST(contains(attempt(load, false, "BEGIN; TRUNCATE t").message, detail));
}

// The leader raises a worker's error wherever it is, which is mostly in the middle of its own index entries.
BOOST_AUTO_TEST_CASE(duplicate_that_a_worker_finds_is_passed_on_as_it_is) {
    db.exec("CREATE TABLE t (id int PRIMARY KEY, v text)");
    for (int run = 0; run < 15; ++run) {
        const Outcome outcome =
            db.try_exec(R"(COPY t FROM PROGRAM $$awk 'BEGIN { for (n = 1; n <= 100000; n++) )"
                        R"(printf "%d\t%060d\n", (n == 61000 ? 60000 : n) * 7919 % 1000003, n }'$$)");
        BOOST_TEST_REQUIRE(contains(outcome.message, "COPY t, line 61000\n"), outcome.message);
    }
}

BOOST_AUTO_TEST_CASE(line_that_repeats_an_older_row_is_named_itself) {
    db.exec("CREATE TABLE t (id int PRIMARY KEY, k int, v text); INSERT INTO t VALUES (20000)");
    BOOST_TEST(contains(as_stock(copy_with_repeat(0, 0)).message, "COPY t, line 20000\n"));
}

BOOST_AUTO_TEST_CASE(lines_are_found_in_temporary_files_and_never_break_their_limit) {
    create_partitioned_target();
    const std::string start = "BEGIN; TRUNCATE t; SET LOCAL braid.write_mem = '1MB'";
    const Result result = as_stock(copy_with_repeat(100, 2000, 150'000), start + "; SET LOCAL log_temp_files = 0");
    BOOST_TEST(contains(result.message, "COPY t, line 2000\n"), result.message);
    BOOST_TEST(contains(cluster->log(), "/lines.0."));

    in_parallel_as_stock(copy_with_repeat(0, 0, 150'000), start + "; SET LOCAL temp_file_limit = 0");
    BOOST_TEST(as_stock(copy_with_repeat(100, 2000, 150'000), start + "; SET LOCAL temp_file_limit = 0").verdict ==
               "23505");
}

BOOST_AUTO_TEST_CASE(key_that_is_too_long_names_its_line_in_a_reload) {
    db.exec(R"(
        CREATE TABLE t (id int, k int, v text,
                        long text GENERATED ALWAYS AS (repeat(v, CASE id WHEN 30000 THEN 100 ELSE 1 END)) STORED);
        ALTER TABLE t ALTER long SET STORAGE PLAIN; CREATE INDEX ON t (long))");
    const Result result = as_stock(copy_with_repeat(0, 0), "BEGIN; TRUNCATE t");
    BOOST_TEST(result.verdict == "54000");
    BOOST_TEST(contains(result.message, "COPY t, line 30000\n"), result.message);
}

BOOST_AUTO_TEST_SUITE_END()
