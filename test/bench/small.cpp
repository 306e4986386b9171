#include "bench/small.hpp"

#include <stdexcept>

#include "bench/database.hpp"

namespace bench {
namespace {

// A few percent is far below the noise between long runs, but not below that between neighbouring short ones.
constexpr int statements_per_burst = 10;
constexpr int bursts_per_pair = 100;

struct Side {
    std::string name;  // Each side has its own prepared statement, so neither runs a plan cached by the other.
    std::string settings;
};

std::string with_literal(std::string statement, const std::string& id) {
    for (std::size_t at = statement.find("$1"); at != std::string::npos; at = statement.find("$1", at)) {
        statement.replace(at, 2, id);
    }
    return statement;
}

// Returns the seconds a statement. The burst's number decides its rows.
double run_burst(support::Connection& session, const SmallCase& workload, const Side& side, std::int64_t burst) {
    const auto execute = [&](int step) {
        const std::string id = std::to_string(1 + (burst * statements_per_burst + step) * 101 % small_case_ids);
        if (workload.prepared) {
            session.exec_prepared(side.name, {id});
        } else {
            session.exec(with_literal(workload.statement, id));
        }
    };
    session.exec(side.settings);
    execute(0);  // Untimed: it pays for anything that the change of settings invalidated.
    const double seconds = seconds_of([&] {
        for (int step = 1; step <= statements_per_burst; ++step) execute(step);
    });
    return seconds / statements_per_burst;
}

std::vector<support::Row> warm_up(support::Connection& session, const SmallCase& workload, const Side& side) {
    session.exec(workload.reset);
    if (workload.prepared) session.prepare(side.name, workload.statement);
    for (int burst = 0; burst < bursts_per_pair; ++burst) run_burst(session, workload, side, burst);
    return target_fingerprint(session);
}

}  // namespace

SmallResult measure(const support::Cluster& cluster, const SmallCase& workload, const Options& options) {
    make_database(cluster, workload.setup);
    // One session for both sides: two processes differ by more than the effect being measured.
    support::Connection session = open_session(cluster);
    const Side stock{"stock", stock_settings(session)};
    const Side braid{"braid", "RESET ALL"};
    const std::vector<support::Row> expected = warm_up(session, workload, stock);
    if (warm_up(session, workload, braid) != expected) throw std::runtime_error("the rows written differ from stock's");

    SmallResult result{workload.label, workload.target, {}, {}};
    session.exec("CHECKPOINT");
    for (std::int64_t burst = 0; burst < options.pairs * bursts_per_pair; ++burst) {
        // Whoever goes second finds the pages in cache, so the sides take turns to go first.
        const bool stock_first = burst % 2 == 0;
        const double first = run_burst(session, workload, stock_first ? stock : braid, burst);
        const double second = run_burst(session, workload, stock_first ? braid : stock, burst);
        result.stock.push_back(stock_first ? first : second);
        result.braid.push_back(stock_first ? second : first);
    }
    return result;
}

}  // namespace bench
