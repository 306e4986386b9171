#include "oracle.hpp"

#include "checks.hpp"
#include "tables.hpp"

#include <algorithm>

namespace {

struct Seen {
    std::string verdict;
    std::string error_message;
    std::vector<support::Row> returned;
    std::vector<support::Row> observed;
};

Seen attempt(Connection& db, const Trial& trial, bool enable_write) {
    db.exec("BEGIN; SET LOCAL braid.enable_write = off;" + trial.before);
    if (enable_write) {
        db.exec("SET LOCAL braid.enable_write = on");
        // A load that fails leaves no record of its writers.
        const std::string plan = result_text(db.exec("EXPLAIN " + trial.load));
        BOOST_TEST(contains(plan, "Writers Planned: 4"), "not planned as parallel:\n" << plan);
    }
    const Outcome loaded = db.try_exec(trial.load);
    Seen seen{loaded.ok() ? loaded.tag : loaded.sqlstate, loaded.message, loaded.rows, {}};
    if (loaded.ok()) {
        if (enable_write) check_workers_wrote(db, std::stoll(loaded.tag.substr(loaded.tag.rfind(' '))));
        const Outcome observed = db.try_exec(trial.observe);
        seen.observed = observed.rows;
        if (!observed.ok()) seen = {observed.sqlstate, observed.message, loaded.rows, {}};
    }
    db.exec("ROLLBACK");
    return seen;
}

void check_same_rows(const char* what, const std::vector<support::Row>& stock, const std::vector<support::Row>& braid) {
    const auto [left, right] = std::ranges::mismatch(stock, braid);
    BOOST_TEST((stock == braid), what << " differ: " << (left == stock.end() ? "no row" : join(*left)) << " on stock, "
                                      << (right == braid.end() ? "no row" : join(*right)) << " on pg_braid");
}

}  // namespace

SeveralRounds::SeveralRounds() {
    create_target(db);
    create_source(db, rows, "id % 4", "'v' || id % 50");
    db.exec("SET braid.write_mem = '1MB'; SET braid.write_routing = round_robin");
}

std::string SeveralRounds::as_stock(const Trial& trial) {
    std::string verdict;
    BOOST_TEST_CONTEXT(trial.before << '\n' << trial.load) {
        const Seen stock = attempt(db, trial, false);
        const Seen braid = attempt(db, trial, true);
        BOOST_TEST(braid.verdict == stock.verdict, braid.verdict << ' ' << braid.error_message << ", but on stock "
                                                                 << stock.verdict << ' ' << stock.error_message);
        check_same_rows("the returned rows", stock.returned, braid.returned);
        check_same_rows("the observed rows", stock.observed, braid.observed);
        verdict = stock.verdict;
    }
    return verdict;
}

std::int64_t SeveralRounds::checks_of(const std::string& constraint, const std::string& insert) {
    db.exec("BEGIN");
    const std::string plan = db.text("EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) " + insert);
    BOOST_TEST(db.integer("SELECT worker_rows FROM braid.last_write()") > 0);
    db.exec("ROLLBACK");
    return db.integer(compose(
        "SELECT sum((fired ->> 'Calls')::bigint) FROM jsonb_path_query($plan${}$plan$, '$[0].Triggers[*]') fired "
        "WHERE fired ->> 'Constraint Name' = '{}'",
        plan, constraint));
}
