// Runs generated loads on stock and on pg_braid, and compares everything a client can see.
//
// BRAID_CASES says how many, and BRAID_SEED gives the seed of the first. Each later case takes the next seed.
#include "checks.hpp"
#include "fixture.hpp"
#include "generator.hpp"

namespace {

const std::string tag_prefix = "INSERT 0 ";

struct Run {
    // The command tag or the SQLSTATE.
    std::string verdict;
    std::string error_message;
    std::string returned;
    std::string observed_after_load;
    std::string observed_at_end;

    bool succeeded() const { return verdict.starts_with(tag_prefix); }
    std::int64_t rows() const { return succeeded() ? std::stoll(verdict.substr(tag_prefix.size())) : 0; }
};

void run_all(Connection& db, const generator::Statements& statements) {
    for (const std::string& statement : statements) db.exec(statement);
}

std::string observe(Connection& db, const generator::Case& test) {
    if (PQtransactionStatus(db.handle()) == PQTRANS_INERROR) return "the transaction has failed";
    if (db.boolean("SELECT to_regclass('t') IS NULL")) return "the table was rolled back";
    std::string answers;
    for (const std::string& query : test.observations) answers += result_text(db.exec(query)) + "\n";
    return answers;
}

// Only the load itself ever runs on pg_braid, so that both runs start from the same rows.
Run run_case(Connection& db, const generator::Case& test, bool enable_write) {
    db.exec("DISCARD ALL");
    db.exec(
        "DROP SCHEMA IF EXISTS generated CASCADE; CREATE SCHEMA generated; SET search_path = generated;"
        "SET braid.enable_write = off");
    run_all(db, test.setup);
    run_all(db, test.settings);
    if (enable_write) db.exec("SET braid.enable_write = on");
    run_all(db, test.before_load);

    const Outcome outcome = db.try_exec(test.load);
    Run run;
    run.verdict = !outcome.ok()                         ? outcome.sqlstate
                  : outcome.tag.starts_with(tag_prefix) ? outcome.tag
                                                        : result_text(outcome);
    run.returned = result_text(outcome);
    run.error_message = outcome.message;
    run.observed_after_load = observe(db, test);
    run_all(db, test.after_load);
    run.observed_at_end = observe(db, test);
    return run;
}

void compare_with_stock(Connection& db, const generator::Case& test) {
    const Run stock = run_case(db, test, false);
    BOOST_TEST((stock.succeeded() || test.has_fault), "the generator made a bad case: " << stock.error_message);

    const Run braid = run_case(db, test, true);
    BOOST_TEST_INFO(braid.error_message);
    BOOST_TEST(braid.verdict == stock.verdict);
    BOOST_TEST((braid.returned == stock.returned), "RETURNING gave other rows");
    BOOST_TEST(braid.observed_after_load == stock.observed_after_load);
    BOOST_TEST(braid.observed_at_end == stock.observed_at_end);
    if (test.expects_workers && braid.rows() > 0) check_workers_wrote(db, braid.rows());
    if (db.boolean("SELECT to_regclass('t') IS NOT NULL")) check_integrity(db, "t");
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(differential, Server)

BOOST_AUTO_TEST_CASE(generated_loads_match_stock) {
    const std::uint64_t first_seed = from_environment("BRAID_SEED", 1);
    const std::uint64_t cases = from_environment("BRAID_CASES", 60);
    for (std::uint64_t seed = first_seed; seed < first_seed + cases; ++seed) {
        const generator::Case test = generator::generate(seed);
        BOOST_TEST_CONTEXT(compose("BRAID_SEED={} BRAID_CASES=1\n{}", seed, test.script())) {
            // Caught here, because the context is gone by the time an exception reaches the runner.
            try {
                compare_with_stock(db, test);
            } catch (const std::runtime_error& error) {
                BOOST_FAIL(error.what());
            }
        }
    }
    db.exec(compose("DROP ROLE IF EXISTS {}", generator::loader_role));
}

BOOST_AUTO_TEST_SUITE_END()
