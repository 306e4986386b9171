// Loads through generated functions on stock and on pg_braid, and checks where each function ran.
//
// BRAID_CASES and BRAID_SEED are as for generated loads.
#include <boost/test/unit_test.hpp>

#include "fixtures/checks.hpp"
#include "fixtures/text.hpp"
#include "generated/function_case.hpp"
#include "generated/sessions.hpp"

namespace {

using generator::FunctionCase;
using generator::RunsIn;

Outcome start_and_load(Connection& db, const FunctionCase& test, const std::string& settings) {
    db.exec("TRUNCATE t, log; ALTER SEQUENCE numbers RESTART");
    db.exec("BEGIN;" + settings);
    run_all(db, test.before);
    return db.try_exec(test.load);
}

std::string result_of(Connection& db, const FunctionCase& test, bool on_braid) {
    const Outcome outcome = start_and_load(db, test, compose("SET LOCAL braid.enable_write = {}", on_braid));
    BOOST_TEST_REQUIRE(outcome.ok(), outcome.message);
    db.exec("RESET ROLE");
    std::string result =
        join({outcome.tag, checksum(db, "t"), checksum(db, "log"), db.text("SELECT nextval('numbers')")});
    db.exec("ROLLBACK");
    return result;
}

void check_case(Connection& db, const FunctionCase& test) {
    const std::string stock = result_of(db, test, false);
    BOOST_TEST(result_of(db, test, true) == stock);

    const std::string reasons = db.text("SELECT fallback_reasons FROM braid.last_write()");
    if (test.runs_in == RunsIn::Stock) {
        BOOST_TEST(contains(reasons, "f0(integer)"), "the reasons are " << reasons);
        return;
    }
    BOOST_TEST(reasons == "{}");
    BOOST_TEST(db.integer("SELECT worker_rows FROM braid.last_write()") > 0);
    const std::string probed = start_and_load(db, test, "SET LOCAL test.probe = on").message;
    BOOST_TEST(contains(probed, test.runs_in == RunsIn::Writers ? "in a worker" : "in the leader"), probed);
    db.exec("ROLLBACK");
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(function_differential, Server)

BOOST_AUTO_TEST_CASE(generated_functions_run_where_they_may) {
    const std::uint64_t first_seed = from_environment("BRAID_SEED", 1);
    for (std::uint64_t seed = first_seed; seed < first_seed + from_environment("BRAID_CASES", 40); ++seed) {
        const FunctionCase test = generator::generate_function_case(seed);
        run_described(
            compose("BRAID_SEED={} BRAID_CASES=1\n{}{}", seed, generator::script_of(test.setup), test.load), [&] {
                db = generator::is_forced(seed) ? connect_forced() : connect();
                db.exec(
                    "SET client_min_messages = warning; SET parallel_leader_participation = off; SET test.probe = off;"
                    "SET min_parallel_table_scan_size = 0;"
                    "SELECT set_config('test.leader', pg_backend_pid()::text, false);"
                    "DROP SCHEMA IF EXISTS public, own1, own2, own3 CASCADE; CREATE SCHEMA public;"
                    "GRANT USAGE ON SCHEMA public TO PUBLIC");
                run_all(db, test.setup);
                check_case(db, test);
            });
    }
}

BOOST_AUTO_TEST_SUITE_END()
