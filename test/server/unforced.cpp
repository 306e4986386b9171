#include "unforced.hpp"

#include "checks.hpp"
#include "tables.hpp"

void Unforced::set_up() {
    stop_forcing(db);
    create_source(db, rows);
}

Unforced::Result Unforced::attempt(const std::string& load, bool on_braid, const std::string& start) {
    db.exec(compose("{}; SET LOCAL braid.enable_write = {}", start, on_braid));
    const Outcome outcome = db.try_exec(load);
    Result result;
    result.verdict = outcome.ok() ? outcome.tag : outcome.sqlstate;
    result.message = outcome.message;
    if (outcome.ok()) {
        const support::Row last = db.exec("SELECT worker_rows, fallback_reasons FROM braid.last_write()").rows.at(0);
        result.worker_rows = std::stoll(last[0]);
        result.fallback_reasons = last[1];
        db.exec("SET LOCAL max_parallel_workers_per_gather = 0");
        result.rows = checksum(db, "t");
    }
    db.exec("ROLLBACK");
    return result;
}

Unforced::Result Unforced::as_stock(const std::string& load, const std::string& start) {
    // pg_braid goes first, so that it meets the session as the test has left it.
    Result braid = attempt(load, true, start);
    const Result stock = attempt(load, false, start);
    BOOST_TEST_CONTEXT(start << "; " << load) {
        BOOST_TEST(braid.verdict == stock.verdict,
                   braid.verdict << ' ' << braid.message << ", but on stock " << stock.verdict << ' ' << stock.message);
        BOOST_TEST(braid.rows == stock.rows);
    }
    return braid;
}

void Unforced::in_parallel_as_stock(const std::string& load, const std::string& start) {
    Result result = as_stock(load, start);
    // On a busy machine the leader may get to every batch first.
    if (result.worker_rows == 0) result = as_stock(load, start + "; SET LOCAL parallel_leader_participation = off");
    BOOST_TEST(result.worker_rows > 0,
               "no worker wrote in " << load << ": " << result.message << result.fallback_reasons);
}

std::string Unforced::plan_of(const std::string& statement) {
    return result_text(db.exec("EXPLAIN (COSTS OFF) " + statement));
}
