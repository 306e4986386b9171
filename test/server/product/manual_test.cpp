// What the README tells a new user to do, and what is left after the extension is removed.
#include "fixtures/manual.hpp"
#include "fixtures/checks.hpp"
#include "fixtures/fixture.hpp"
#include "fixtures/tables.hpp"

BOOST_AUTO_TEST_SUITE(manual)

BOOST_FIXTURE_TEST_CASE(sql_of_the_readme_runs, Server) {
    stop_forcing(db);
    db.exec("DROP EXTENSION pg_braid");
    const std::vector<std::string> examples = sql_examples("README.md");
    BOOST_TEST(examples.size() > 5);
    for (const std::string& example : examples) {
        db.exec(example);
        if (contains(example, "INSERT INTO events")) check_workers_wrote(db, 500'000);
    }
    BOOST_TEST(checksum(db, "archive") == checksum(db, "events"));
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
