// Runs generated transactions of updates, deletes, upserts and merges on stock and on pg_braid.
//
// BRAID_CASES and BRAID_SEED are as for generated loads.
#include <algorithm>

#include "fixtures/checks.hpp"
#include "generated/change_case.hpp"
#include "generated/sessions.hpp"

namespace {

struct Transcript {
    std::vector<std::string> lines;
    std::string errors;
    std::int64_t worker_rows = 0;
};

std::string describe_outcome(Outcome outcome) {
    std::ranges::sort(outcome.rows);
    return outcome.ok() ? compose("{}, returning {}", outcome.tag, std::hash<std::string>{}(result_text(outcome)))
                        : outcome.sqlstate;
}

Transcript run_transaction(Surrounded& server, const generator::ChangeCase& test, bool on_braid) {
    server.db.exec("DISCARD ALL");
    server.db.exec("DROP SCHEMA IF EXISTS generated CASCADE; CREATE SCHEMA generated; SET search_path = generated");
    Connection& db = server.open_session(test.surroundings, on_braid);
    db.exec("SET search_path = generated; BEGIN READ WRITE; SET LOCAL braid.enable_write = off");
    run_all(db, test.setup);
    db.exec("COMMIT");
    const std::int64_t last_record = db.integer("SELECT coalesce(max(id), 0) FROM braid.recent_writes");

    db.exec(test.surroundings.begin());
    run_all(db, test.surroundings.last_settings());
    Transcript transcript;
    for (const std::string& step : test.steps) {
        const Outcome outcome = db.try_exec(step);
        transcript.errors += outcome.message;
        transcript.lines.push_back(describe_outcome(outcome));
    }
    transcript.lines.push_back(describe_outcome(db.try_exec("COMMIT")));
    lift_restrictions(db);
    for (const std::string& query : test.observations) transcript.lines.push_back(result_text(server.db.exec(query)));
    transcript.worker_rows =
        db.integer(compose("SELECT coalesce(sum(worker_rows), 0) FROM braid.recent_writes WHERE id > {}", last_record));
    db.exec("BEGIN READ WRITE; DISCARD TEMP; COMMIT");
    return transcript;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(change_differential, Surrounded)

BOOST_AUTO_TEST_CASE(generated_changes_match_stock) {
    const std::uint64_t first_seed = from_environment("BRAID_SEED", 1);
    WorkerShare forced;
    WorkerShare unforced;
    for (std::uint64_t seed = first_seed; seed < first_seed + from_environment("BRAID_CASES", 40); ++seed) {
        const generator::ChangeCase test = generator::generate_change_case(seed, db.major_version());
        const std::string script = test.script();
        run_described(compose("BRAID_SEED={} BRAID_CASES=1\n{}", seed, script), [&] {
            const Transcript stock = run_transaction(*this, test, false);
            BOOST_TEST(std::ranges::none_of(
                           stock.lines,
                           [](auto& line) { return line.starts_with("42") && line != "42501" && line.size() == 5; }),
                       "the generator made a bad case: " << stock.errors);
            const Transcript braid = run_transaction(*this, test, true);
            BOOST_TEST(braid.lines == stock.lines, join(braid.lines, "\n") << braid.errors << "\nbut on stock\n"
                                                                           << join(stock.lines, "\n") << stock.errors);
            if (stock.errors.empty() && !contains(script, "SERIALIZABLE") &&
                test.surroundings.allows_writing_workers()) {
                (test.surroundings.forced ? forced : unforced).count(braid.worker_rows > 0);
            }
            check_integrity(db, "t");
            check_log();
        });
    }
    forced.check("forced changes");
    unforced.check("unforced changes");
}

BOOST_AUTO_TEST_SUITE_END()
