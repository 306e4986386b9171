// What the manual tells a user to do, and what is left after the extension is removed.
#include "fixtures/checks.hpp"
#include "fixtures/fixture.hpp"
#include "fixtures/tables.hpp"
#include "support/process.hpp"

namespace {

std::filesystem::path manual_folder() { return std::getenv("BRAID_MANUAL"); }

std::vector<std::string> sql_examples(const std::filesystem::path& page) {
    const std::string text = support::read_file(page);
    const std::string opening = "```sql\n";
    std::vector<std::string> examples;
    for (std::size_t at = 0; (at = text.find(opening, at)) != std::string::npos;) {
        at += opening.size();
        examples.push_back(text.substr(at, text.find("```", at) - at));
    }
    return examples;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(manual)

BOOST_FIXTURE_TEST_CASE(sql_of_the_readme_runs, Server) {
    stop_forcing(db);
    db.exec("DROP EXTENSION pg_braid");
    const std::vector<std::string> examples = sql_examples(manual_folder() / "README.md");
    BOOST_TEST(examples.size() > 5);
    for (const std::string& example : examples) {
        db.exec(example);
        if (contains(example, "generate_series")) check_workers_wrote(db, 200'000);
    }
    BOOST_TEST(checksum(db, "archive") == checksum(db, "events"));
}

BOOST_FIXTURE_TEST_CASE(sql_of_every_page_runs, Server) {
    stop_forcing(db);
    db.exec(R"(
        CREATE TABLE flights (id int PRIMARY KEY, carrier text, delay int); CREATE TABLE archive (LIKE flights);
        CREATE TABLE staging AS SELECT g AS id, 'C' || g % 9 AS carrier, g % 1000 AS delay FROM generate_series(1, 5000) g;
        CREATE TABLE events AS SELECT id, jsonb_build_object('cc', carrier) AS payload, NULL AS country FROM staging;
        ALTER TABLE events ADD PRIMARY KEY (id);
        CREATE TABLE orders (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, note text);
        INSERT INTO orders (note) SELECT carrier FROM staging;
        CREATE TABLE visits (day date PRIMARY KEY) PARTITION BY RANGE (day);
        CREATE TABLE visits_default PARTITION OF visits DEFAULT;
        INSERT INTO visits SELECT date '2026-01-01' + generate_series(0, 499))");
    int count = 0;
    for (const auto& page : std::filesystem::directory_iterator(manual_folder() / "docs")) {
        if (page.path().extension() != ".md") continue;
        for (const std::string& example : sql_examples(page.path())) {
            db.exec(example);
            ++count;
        }
    }
    BOOST_TEST(count > 12);
    BOOST_TEST(count_rows(db, "events WHERE country IS NOT NULL") == 5000);
    BOOST_TEST(count_rows(db, "orders_0") + count_rows(db, "orders_1") == count_rows(db, "orders_old"));
    BOOST_TEST(count_rows(db, "visits WHERE tableoid = 'visits_2026'::regclass") == 365);
}

BOOST_FIXTURE_TEST_CASE(tables_stay_readable_without_the_extension_and_the_library, UnsharedServer) {
    create_target(db);
    create_source(db, 3000, "id % 5", toasted_every(50));
    load_in_parallel(db, "INSERT INTO t SELECT * FROM s", 3000);
    db.exec("DROP EXTENSION pg_braid");
    cluster->restart({{"shared_preload_libraries", ""}});
    db = connect();
    check_holds(db, "t", "s");
    BOOST_TEST(count_rows(db, "pg_settings WHERE name ^@ 'braid.'") == 0);
}

BOOST_AUTO_TEST_SUITE_END()
