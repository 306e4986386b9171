// Loads generated files on stock and on pg_braid, and compares everything a client can see.
//
// BRAID_CASES says how many, and BRAID_SEED gives the seed of the first. Each later case takes the next seed.
#include "fixtures/checks.hpp"
#include "generated/copy_case.hpp"
#include "generated/sessions.hpp"

namespace {

// Each run has a session of its own, so that pg_braid's may be a new one.
CopyResult run_case(Surrounded& server, const generator::CopyCase& test, bool on_braid) {
    server.db.exec("DROP TABLE IF EXISTS t;" + test.setup);
    Connection& db = server.open_session(test.surroundings, on_braid);
    db.exec(test.surroundings.begin() + ";" + test.copy.before);
    run_all(db, test.surroundings.last_settings());
    db.take_notices();

    CopyResult result;
    result.outcome = try_copy(db, test.copy);
    result.notices = join(db.take_notices(), "");
    // The server adds this line to the context of any error from a worker.
    const std::string line = "parallel worker\n";
    std::string& message = result.outcome.message;
    if (contains(message, line)) message.erase(message.find(line), line.size());
    if (result.outcome.ok()) {
        lift_restrictions(db);
        result.rows = checksum(db, "(SELECT tableoid::regclass::text AS leaf, * FROM t)");
        if (on_braid) {
            result.worker_rows = db.integer("SELECT worker_rows FROM braid.last_write()");
            result.fallback_reasons = db.text("SELECT fallback_reasons FROM braid.last_write()");
            check_integrity(db, "t");
        }
    }
    db.exec("ROLLBACK");
    return result;
}

// Returns whether any row was loaded.
bool compare_with_stock(Surrounded& server, const generator::CopyCase& test, WorkerShare& share) {
    const CopyResult stock = run_case(server, test, false);
    const CopyResult braid = run_case(server, test, true);
    BOOST_TEST(braid.outcome.tag == stock.outcome.tag);
    BOOST_TEST(braid.outcome.sqlstate == stock.outcome.sqlstate);
    BOOST_TEST(braid.outcome.message == stock.outcome.message);
    BOOST_TEST(braid.notices == stock.notices);
    BOOST_TEST(braid.rows == stock.rows);
    if (!braid.outcome.ok() || braid.outcome.tag == "COPY 0") return false;

    if (test.surroundings.forced && test.surroundings.allows_writing_workers())
        BOOST_TEST(braid.worker_rows > 0, "no worker wrote: " << braid.fallback_reasons);
    share.count_load(test.surroundings, braid.worker_rows);
    return true;
}

std::string describe(std::uint64_t seed, const generator::CopyCase& test) {
    const generator::Surroundings& around = test.surroundings;
    return compose("BRAID_SEED={} BRAID_CASES=1\n{}\n{}{}; {}\n{}COPY {} FROM <{} bytes> {}", seed, test.setup,
                   around.opening_script(), around.begin(), test.copy.before,
                   generator::script_of(around.last_settings()), test.copy.target, test.copy.data.size(),
                   test.copy.options);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(copy_differential, Surrounded)

BOOST_AUTO_TEST_CASE(generated_files_load_as_on_stock) {
    const std::uint64_t first = from_environment("BRAID_SEED", 1);
    const std::uint64_t cases = from_environment("BRAID_CASES", 60);
    std::uint64_t loaded = 0;
    WorkerShare share;
    for (std::uint64_t seed = first; seed < first + cases; ++seed) {
        const generator::CopyCase test = generator::generate_copy(seed, db);
        run_described(describe(seed, test), [&] { loaded += compare_with_stock(*this, test, share) ? 1 : 0; });
    }
    BOOST_TEST(loaded >= cases / 3, "only " << loaded << " files were good enough to load");
    share.check("unforced COPY statements");
}

BOOST_AUTO_TEST_SUITE_END()
