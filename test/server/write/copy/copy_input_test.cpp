// What COPY makes of its input: odd files, bad files and their errors.
#include "fixtures/checks.hpp"
#include "fixtures/copy_checks.hpp"
#include "fixtures/tables.hpp"

namespace {

std::string replaced(const std::string& text, char from, const std::string& to) {
    std::string result;
    for (const char byte : text) byte == from ? result += to : result += byte;
    return result;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(copy_input, WithTarget)

BOOST_AUTO_TEST_CASE(the_header_is_read_once) {
    const std::string lines = numbered_lines(1, 3000, ',');
    for (const From from : {From::Stdin, From::File, From::Program})
        check_loads_as_stock(db, {"id,k,v\n" + lines, "(FORMAT csv, HEADER match)", from}, 3000);
    check_fails_as_stock(db, {"id,v,k\n" + lines, "(FORMAT csv, HEADER match)"}, "column name mismatch");
    BOOST_TEST(check_same_as_stock(db, {"id,k,v\n", "(FORMAT csv, HEADER)"}).outcome.tag == "COPY 0");
    BOOST_TEST(check_same_as_stock(db, {""}).outcome.tag == "COPY 0");
}

BOOST_AUTO_TEST_CASE(a_quoted_line_that_looks_like_a_record_stays_in_its_field) {
    for (const std::string line_end : {"\n", "\r\n"}) {
        for (const char escape : {'"', '\\'}) {
            std::string data;
            for (int id = 1; id <= 1000; ++id)
                data += compose("{}{},0,\"a\n2,1,b\n{}\"c{}\"\"", id > 1 ? "\n" : "", id, escape, escape);
            check_loads_as_stock(db, {replaced(data, '\n', line_end), compose("(FORMAT csv, ESCAPE '{}')", escape)},
                                 1000);
        }
    }
}

BOOST_AUTO_TEST_CASE(the_end_marker_ends_the_whole_load) {
    for (const From from : {From::Stdin, From::File, From::Program}) {
        check_loads_as_stock(db, {numbered_lines(1, 1000) + "\\.\n" + numbered_lines(1001, 9000), "", from}, 1000);
        const Copy csv{numbered_lines(1, 1000, ',') + "\\.\n" + numbered_lines(1001, 2000, ','), "CSV", from};
        // From 18 on, it is a value in CSV.
        db.major_version() >= 18 ? check_fails_as_stock(db, csv, "line 1001") : check_loads_as_stock(db, csv, 1000);
    }
}

// Before 18 it ends a client's data, but only the row of a file.
BOOST_AUTO_TEST_CASE(an_end_marker_behind_data_is_taken_as_stock_takes_it) {
    for (const std::string end : {"\n", "\r\n", "\r"}) {
        const std::string data = numbered_lines(1, 100, '\t', end) + "101\t0\tnone\\\\." + end + "102\t0\tC:\\." + end +
                                 numbered_lines(103, 200, '\t', end);
        for (const char* force : {"SET LOCAL braid.force = on", "SET LOCAL braid.force = off"}) {
            for (const Copy& copy :
                 {Copy{.data = data, .before = force}, Copy{.data = data, .message_bytes = 1, .before = force},
                  Copy{.data = data, .from = From::File, .before = force}}) {
                const CopyResult result = check_same_as_stock(db, copy);
                BOOST_TEST((result.worker_rows > 0) == (result.outcome.ok() && contains(force, "= on")));
            }
        }
    }
}

// The first bad line comes after a slow one, so that other workers get to theirs sooner.
BOOST_AUTO_TEST_CASE(the_first_bad_line_is_named_on_every_run) {
    db.exec("ALTER TABLE t ADD CHECK (v <> 'refused'); DROP TABLE td");
    const std::string slow = "WHERE length(md5(repeat(v, CASE id WHEN 500 THEN 500000 ELSE 1 END))) > 0";
    std::string later;
    for (int id = 502; id < 900; id += 10) later += numbered_lines(id, id + 8) + "later\t0\tx\n";
    for (const char* bad : {"oops\t0\tx", "501\t0", "\\N\t0\tx", "501\t0\trefused", "501\t7\tx", "501\t0\t\xff"}) {
        const Copy copy{numbered_lines(1, 500) + bad + "\n" + later, slow};
        for (int run = 0; run < 3; ++run) check_fails_as_stock(db, copy, "COPY t, line 501");
    }
    BOOST_TEST(contains(try_copy(db, {numbered_lines(1, 500) + later}).message, "parallel worker"));
    BOOST_TEST(count_rows(db, "t") == 0);
}

BOOST_AUTO_TEST_CASE(a_row_outside_the_partition_that_is_loaded_is_named) {
    std::string data;
    for (int id = 1; id <= 1000; ++id) data += compose("{}\t{}\tx\n", id, id < 500 ? 0 : 1);
    check_fails_as_stock(db, {.data = data, .target = "t0"}, "COPY t0, line 500");
}

BOOST_AUTO_TEST_CASE(a_duplicate_key_names_one_of_its_lines) {
    const Outcome outcome = try_copy(db, {numbered_lines(1, 2000) + numbered_lines(7, 7)});
    BOOST_TEST(outcome.sqlstate == "23505");
    BOOST_TEST((contains(outcome.message, "COPY t, line 2001\n") || contains(outcome.message, "COPY t, line 7\n")),
               outcome.message);
    BOOST_TEST(count_rows(db, "t") == 0);
}

BOOST_AUTO_TEST_CASE(a_volatile_check_runs_once_for_a_row) {
    db.exec(
        "CREATE FUNCTION noisy(bigint, timestamptz) RETURNS boolean STABLE PARALLEL SAFE LANGUAGE plpgsql AS"
        " $$ BEGIN IF $1 = 5 THEN RAISE NOTICE 'checked'; END IF; RETURN true; END $$;"
        "ALTER TABLE t ADD CHECK (noisy(id, clock_timestamp()))");
    BOOST_TEST(try_copy(db, {numbered_lines(1, 100)}).tag == "COPY 100");
    BOOST_TEST(db.take_notices().size() == 1U);
    check_workers_wrote(db, 100);
}

// pg_braid splits the plain lines and reads the plain values itself. The others lie between them.
BOOST_AUTO_TEST_CASE(plain_and_other_lines_give_the_same_values_and_errors) {
    db.exec(R"(DROP TABLE t; CREATE DOMAIN required AS text NOT NULL;
        CREATE TABLE t (first text DEFAULT 'a', s smallint, i int, b bigint, short varchar(3), long varchar,
                        r required, n numeric(4, 1), omitted int, last int DEFAULT 7 CHECK (s <> 13)))");
    const std::string target = "t (n, s, i, b, short, long, r)";
    const std::string good =
        "1.25,-32768,-2147483648,-9223372036854775808,abc,,x\n"
        ",32767,2147483647,999999999999999999,\"a,b\",\"\",\"x\"\n"
        "0,-0, 7,+7,abc  ,\"two\nlines\",\"\"\"\"\n"
        "-1,007,,,é表😀,\\N,\\.\n";
    std::string data;
    for (int i = 0; i < 100; ++i) data += good;
    for (const std::string end : {"\n", "\r\n"})
        check_loads_as_stock(db, {.data = replaced(data, '\n', end), .options = "CSV", .target = target}, 400);
    for (const std::string bad : {"1,32768,1,1,a,a,x", "1,1,-2147483649,1,a,a,x", "1,1,1,9223372036854775808,a,a,x",
                                  "1,1,1,-,a,a,x", "1,\"\",1,1,a,a,x", "1,1,1,1,abcd,a,x", "1,1,1,1,a,a,",
                                  "1000,1,1,1,a,a,x", "1,13,1,1,a,a,x", "1,1,1,1,a,a", "1,1,1,1,a,a,x,"}) {
        check_fails_as_stock(db, {.data = compose("{}{}\n{}", data, bad, data), .options = "CSV", .target = target},
                             "COPY t, line 501");
    }
}

BOOST_AUTO_TEST_CASE(a_field_may_be_longer_than_all_buffers) {
    db.exec("SET braid.write_mem = '1MB'");
    const std::string field = replaced(std::string(100'000, 'x'), 'x', "a line of a long field, with \"\"quotes\"\"\n");
    const std::string data = numbered_lines(1, 500, ',') + "501,0,\"" + field + "\"\n" + numbered_lines(502, 1000, ',');
    check_loads_as_stock(db, {.data = data, .options = "CSV", .message_bytes = data.size()}, 1000);
    check_fails_as_stock(db, {data + "oops,0,x\n", "CSV", From::File}, "line 101001, column id");
}

BOOST_AUTO_TEST_CASE(a_quote_beyond_ascii_is_found_in_another_encoding) {
    db.exec("CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0 STRATEGY file_copy");
    {
        Connection latin = cluster->connect("latin");
        latin.exec("CREATE EXTENSION pg_braid; SET braid.force = on");
        create_target(latin);
        std::string data;
        for (int id = 1; id <= 1000; ++id) data += compose("{},0,þa\nb\nc\ndþ\n", id);
        check_loads_as_stock(latin, {data, "(FORMAT csv, QUOTE E'\\376', ENCODING 'UTF8')"}, 1000);
    }
    db.exec("DROP DATABASE latin WITH (FORCE)");
}

BOOST_AUTO_TEST_CASE(the_flights_load_as_spreadsheets_and_windows_save_them) {
    constexpr int rows = 30'000;  // Enough to be bulk on default settings.
    const std::string plain =
        support::run({"sh", "-c", compose("xz -dc \"$BRAID_DATA/flights.csv.xz\" 2>/dev/null | head -n {}", rows + 1)});
    const std::string windows = replaced(plain, '\n', "\r\n");
    const std::string mark = "\xef\xbb\xbf";
    std::string quoted = '"' + replaced(replaced(plain, ',', "\",\""), '\n', "\"\r\n\"");
    quoted.pop_back();
    stop_forcing(db);
    db.exec(
        "SET parallel_leader_participation = off; DROP TABLE t;"
        "CREATE TABLE t (time_hour timestamptz, carrier text, flight int, tailnum text, origin text, dest text,"
        " dep_delay int, arr_delay int, distance int)");

    const std::string csv = "(FORMAT csv, HEADER)";
    check_loads_as_stock(db, {mark + windows.substr(0, windows.size() - 2), csv}, rows);
    check_loads_as_stock(db, {replaced(plain, '\n', "\r"), csv, From::File}, rows);
    check_loads_as_stock(db, {replaced(windows, ',', ";"), "(FORMAT csv, HEADER, DELIMITER ';', ENCODING 'WIN1252')"},
                         rows);
    check_loads_as_stock(db, {quoted, "(FORMAT csv, HEADER, FORCE_NULL (tailnum, dep_delay, arr_delay))"}, rows);
    check_fails_as_stock(db, {mark + plain.substr(plain.find('\n') + 1), "CSV"}, "line 1, column time_hour");
    check_fails_as_stock(db, {windows + "\r\n", csv}, compose("line {}", rows + 2));
    check_fails_as_stock(db, {plain + windows, csv}, "unquoted carriage return");
    check_fails_as_stock(db, {plain + '"' + plain, csv}, "unterminated CSV quoted field");
}

BOOST_AUTO_TEST_SUITE_END()
