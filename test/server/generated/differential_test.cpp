// Runs generated loads on stock and on pg_braid, and compares everything a client can see.
//
// BRAID_CASES says how many, and BRAID_SEED gives the seed of the first. Each later case takes the next seed.
// Odd seeds run under braid.force, and even ones as a user would run them.
#include "fixtures/checks.hpp"
#include "generated/load_case.hpp"
#include "generated/sessions.hpp"

namespace {

const std::string tag_prefix = "INSERT 0 ";

struct Run {
    // The command tag or the SQLSTATE.
    std::string verdict;
    std::string error_message;
    std::string returned;
    std::string observed_after_load;
    std::string observed_at_end;
    std::int64_t worker_rows = 0;

    bool succeeded() const { return verdict.starts_with(tag_prefix); }
    std::int64_t rows() const { return succeeded() ? std::stoll(verdict.substr(tag_prefix.size())) : 0; }
};

std::string observe(Connection& db, const generator::Case& test) {
    if (PQtransactionStatus(db.handle()) == PQTRANS_INERROR) return "the transaction has failed";
    lift_restrictions(db);
    db.exec("SET max_parallel_workers_per_gather = 0");
    if (db.boolean("SELECT to_regclass('t') IS NULL")) return "the table was rolled back";
    std::string answers;
    for (const std::string& query : test.observations) answers += result_text(db.exec(query)) + "\n";
    return answers;
}

// Of the case's own statements only the load runs on pg_braid, so that both runs start from the same rows.
Run run_case(Surrounded& server, const generator::Case& test, bool enable_write) {
    const std::string start = "SET search_path = generated; SET braid.enable_write = off";
    server.db.exec("DISCARD ALL");
    server.db.exec("DROP SCHEMA IF EXISTS generated CASCADE; CREATE SCHEMA generated;" + start);
    if (!test.in_transaction) run_all(server.db, test.setup);

    Connection& db = server.open_session(test.surroundings, enable_write);
    db.exec(start);
    if (test.in_transaction) run_all(db, test.setup);
    run_all(db, test.session_setup);
    run_all(db, test.settings);
    if (enable_write) db.exec("SET braid.enable_write = on");
    run_all(db, test.before_load);
    run_all(db, test.surroundings.last_settings());

    const Outcome outcome = db.try_exec(test.load);
    Run run;
    run.verdict = !outcome.ok()                         ? outcome.sqlstate
                  : outcome.tag.starts_with(tag_prefix) ? outcome.tag
                                                        : result_text(outcome);
    run.returned = result_text(outcome);
    run.error_message = outcome.message;
    run.observed_after_load = observe(db, test);
    run_all(db, test.after_load);
    if (!test.after_load.empty()) run.observed_at_end = observe(db, test);
    if (enable_write && run.rows() > 0) {
        if (test.surroundings.forced && test.surroundings.allows_writing_workers()) check_workers_wrote(db, run.rows());
        BOOST_TEST(db.integer("SELECT rows FROM braid.last_write()") == run.rows());
        run.worker_rows = db.integer("SELECT worker_rows FROM braid.last_write()");
    }
    return run;
}

void compare_with_stock(Surrounded& server, generator::Case test, WorkerShare& share) {
    Run stock = run_case(server, test, false);
    if (test.surroundings.lift_limit_that_caused(stock.verdict)) {
        // Stock can hit the limit again while it aborts, and then warns.
        server.cluster->take_new_log();
        stock = run_case(server, test, false);
    }
    BOOST_TEST((stock.succeeded() || test.has_fault), "the generator made a bad case: " << stock.error_message);

    const Run braid = run_case(server, test, true);
    BOOST_TEST_INFO(braid.error_message);
    BOOST_TEST(braid.verdict == stock.verdict);
    BOOST_TEST((braid.returned == stock.returned), "RETURNING gave other rows");
    BOOST_TEST(braid.observed_after_load == stock.observed_after_load);
    BOOST_TEST(braid.observed_at_end == stock.observed_at_end);
    if (braid.rows() > 0) share.count_load(test.surroundings, braid.worker_rows);
    if (server.db.boolean("SELECT to_regclass('t') IS NOT NULL")) check_integrity(server.db, "t");
    server.check_log();
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(differential, Surrounded)

BOOST_AUTO_TEST_CASE(generated_loads_match_stock) {
    const std::uint64_t first_seed = from_environment("BRAID_SEED", 1);
    const std::uint64_t cases = from_environment("BRAID_CASES", 60);
    WorkerShare share;
    for (std::uint64_t seed = first_seed; seed < first_seed + cases; ++seed) {
        const generator::Case test = generator::generate(seed);
        run_described(compose("BRAID_SEED={} BRAID_CASES=1\n{}", seed, test.script()),
                      [&] { compare_with_stock(*this, test, share); });
    }
    share.check("unforced loads");
}

BOOST_AUTO_TEST_SUITE_END()
