// Other extensions must see every statement, whichever is loaded first.
#include "fixtures/changes.hpp"
#include "fixtures/checks.hpp"
#include "fixtures/fixture.hpp"
#include "fixtures/tables.hpp"
#include "support/copy_in.hpp"

namespace {

const std::string insert = "INSERT INTO t SELECT * FROM s";
const std::string query = "SELECT count(DISTINCT v) FROM t";

// Only Debian's own server has packages of these.
struct IsInstalled {
    boost::test_tools::assertion_result operator()(boost::unit_test::test_unit_id /*test*/) const {
        const std::string folder = support::run({"pg_config", "--sharedir"});
        return std::filesystem::exists(folder.substr(0, folder.find('\n')) + "/extension/" + name + ".control");
    }

    std::string name;
};

int lines_with(const std::string& log, const std::string& first, const std::string& second) {
    int count = 0;
    std::istringstream lines(log);
    for (std::string line; std::getline(lines, line);) count += contains(line, first) && contains(line, second) ? 1 : 0;
    return count;
}

template <typename Test>
void in_either_order(const std::string& library, Settings settings, Test test) {
    for (const bool braid_is_first : {true, false}) {
        settings["shared_preload_libraries"] = braid_is_first ? "pg_braid," + library : library + ",pg_braid";
        BOOST_TEST_CONTEXT(settings["shared_preload_libraries"]) {
            Server server(settings);
            create_source(server.db, 2000);
            test(server, server.db, braid_is_first);
        }
    }
}

void copy_rows(Connection& db) {
    std::string rows;
    for (int id = 2001; id <= 3000; ++id) rows += compose("{}\t{}\tcopied\n", id, id % 4);
    BOOST_TEST(support::try_copy_in(db, "COPY t FROM STDIN", rows).tag == "COPY 1000");
}

}  // namespace

BOOST_AUTO_TEST_SUITE(neighbours)

BOOST_AUTO_TEST_CASE(auto_explain_logs_the_plan_that_ran) {
    const Settings settings{{"auto_explain.log_min_duration", "0"}, {"auto_explain.log_analyze", "on"}};
    in_either_order("auto_explain", settings, [](Server& server, Connection& db, bool /*braid_is_first*/) {
        create_target(db);
        load_in_parallel(db, insert, 2000);
        db.exec(query);
        copy_rows(db);
        check_workers_wrote(db, 1000);
        const std::string log = server.cluster->log();
        BOOST_TEST(lines_with(log, "Writers Launched:", "4") == 1);
        BOOST_TEST(lines_with(log, "Query Text: ", insert) >= 1);
        BOOST_TEST(lines_with(log, "Custom Scan (BraidTotals)", "actual") == 1);
    });
}

BOOST_AUTO_TEST_CASE(pgaudit_logs_each_statement_as_on_stock, *boost::unit_test::precondition(IsInstalled{"pgaudit"})) {
    in_either_order("pgaudit", {{"pgaudit.log", "read, write"}},
                    [](Server& server, Connection& db, bool braid_is_first) {
                        create_target(db);
                        load_in_parallel(db, insert, 2000);
                        db.exec(query);
                        copy_rows(db);
                        braid_is_first ? check_workers_wrote(db, 1000) : check_fell_back(db);
                        const std::string log = server.cluster->log();
                        BOOST_TEST(lines_with(log, "WRITE,INSERT", insert) == 1);
                        BOOST_TEST(lines_with(log, "READ,SELECT", query) >= 1);
                        BOOST_TEST(lines_with(log, "WRITE,COPY", "COPY t FROM STDIN") == 1);
                    });
}

BOOST_AUTO_TEST_CASE(pg_partman_manages_a_table_that_is_loaded_in_parallel,
                     *boost::unit_test::precondition(IsInstalled{"pg_partman"})) {
    in_either_order("pg_partman_bgw", {}, [](Server& /*server*/, Connection& db, bool /*braid_is_first*/) {
        db.exec(
            R"(CREATE EXTENSION pg_partman; CREATE TABLE t (id bigint NOT NULL, k int, v text) PARTITION BY RANGE (id);
                   SELECT create_parent('public.t', 'id', 'native', '250'))");
        load_in_parallel(db, insert, 2000);
        copy_rows(db);
        check_workers_wrote(db, 1000);
        const std::string expected = checksum(db, "t");
        const WritesSince writes(db);
        BOOST_TEST(db.integer("SELECT partition_data_id('public.t', 1)") == 250);
        db.exec("CALL partition_data_proc('public.t', p_wait => 0, p_quiet => true)");
        BOOST_TEST(writes.worker_rows() > 1751, writes.reasons());
        BOOST_TEST(count_rows(db, "t_default") == 0);
        BOOST_TEST(checksum(db, "t") == expected);
    });
}

BOOST_AUTO_TEST_SUITE_END()
