// Runs generated queries on stock and on pg_braid, and compares the rows.
//
// BRAID_SEED gives the first seed and BRAID_QUERY_SEEDS their number. Each seed makes new tables and runs every shape,
// under braid.force with several crews, and as a user would run it.
#include "generated/query_case.hpp"
#include "generated/sessions.hpp"

#include <map>

namespace {

using generator::Holes;
using generator::Query;
using generator::Random;
using generator::Shape;
using generator::Surroundings;
using generator::TableSet;

// Unforced, the planner picks pg_braid's nodes for the first only if parallelism is cheap.
const TableSet small{.schema = "small", .ids = 4000};
const TableSet overrated{.schema = "overrated", .ids = 4000, .overestimate = 1000};
const TableSet large{.schema = "large", .ids = 80'000};

struct Crew {
    int workers;
    bool with_leader;
};

// The pool sets the number of workers, so that the plan is parallel for every crew.
const std::vector<Crew> all_crews{{0, true}, {0, false}, {1, true}, {1, false}, {3, true}, {3, false}};
const std::vector<Crew> two_crews{{1, true}, {3, false}};

// The same for the same rows in any order.
std::string digest(const Outcome& outcome) {
    if (!outcome.ok()) return outcome.sqlstate + " " + outcome.message;
    std::size_t sum = 0;
    for (const support::Row& row : outcome.rows) sum += std::hash<std::string>{}(join(row, "|"));
    return compose("{} rows, hash {}", outcome.rows.size(), sum);
}

bool workers_ran_node(Connection& db, const Query& query, const std::string& node, const char* rows) {
    const std::string plan = db.text("EXPLAIN (ANALYZE, VERBOSE, TIMING OFF, FORMAT JSON) " + query.statement);
    return db.boolean(compose(
        R"(SELECT $plan${}$plan$::jsonb @? '$.** ? (@."Custom Plan Provider" == "{}").Workers[*] ? (@."Actual Rows" {})')",
        plan, node, rows));
}

const TableSet& choose_tables(const Shape& shape, Random& random) {
    // A join needs 32 MB on its smaller side.
    if (shape.feature.node == "BraidHashJoin") return overrated;
    if (random.percent(12)) return large;
    return random.percent(70) ? overrated : small;
}

std::string cost_settings(const TableSet& set, Random& random) {
    std::string settings;
    if (&set == &small) settings += "SET parallel_setup_cost = 0; SET min_parallel_table_scan_size = 0;";
    if (&set == &small || random.percent(60)) settings += "SET parallel_tuple_cost = 0;";
    return settings;
}

struct Queries : Surrounded {
    std::string describe(const std::string& script, const Query& query) const {
        return compose("BRAID_SEED={} BRAID_QUERY_SEEDS=1\n{}\n{}\n{}", seed, script, query.preparation,
                       query.statement);
    }

    // Returns whether workers produced rows in the feature's node.
    bool compare_forced(const Shape& shape, const Query& query, const std::vector<Crew>& crews) {
        const std::string settings =
            compose("SET search_path = {}; SET min_parallel_table_scan_size = 0; {}", small.schema, shape.settings);
        bool in_workers = false;
        run_described(describe(settings, query), [&] {
            db.exec("RESET ALL; DEALLOCATE ALL;" + settings);
            db.exec("SELECT set_config(name, 'off', false) FROM pg_settings WHERE name ^@ 'braid.enable_';" +
                    query.preparation);
            const std::string expected = digest(db.exec(query.statement));

            db.exec(compose("SET braid.force = on; SET max_parallel_workers_per_gather = 3; SET {} = on",
                            shape.feature.setting));
            for (const Crew& crew : crews) {
                db.exec(compose("SET max_parallel_workers = {}; SET parallel_leader_participation = {}", crew.workers,
                                crew.with_leader));
                BOOST_TEST_INFO("forced, with " << crew.workers << " workers, "
                                                << (crew.with_leader ? "and" : "without") << " the leader");
                BOOST_TEST(digest(db.try_exec(query.statement)) == expected);
            }
            in_workers = workers_ran_node(db, query, shape.feature.node, "> 0");
        });
        return in_workers;
    }

    void compare_unforced(const Shape& shape, Random& random) {
        const TableSet& set = choose_tables(shape, random);
        const Query query = fill_in(shape, set, Holes::Varied, random);
        Surroundings around = generator::unforced_surroundings(random);
        // A leader often finishes small tables before its workers have started.
        if (&set != &large && random.percent(35)) around.leader_participates = false;
        const std::string settings =
            compose("SET search_path = {}; {} {}", set.schema, cost_settings(set, random), shape.settings);
        const auto script = [&] {
            return compose("{}; {};\n{}", around.begin(), settings, generator::script_of(around.last_settings()));
        };
        const auto open = [&](bool on_braid) -> Connection& {
            Connection& session = open_session(around, on_braid);
            session.exec(script() + query.preparation);
            return session;
        };
        run_described(describe(around.opening_script() + script(), query), [&] {
            Outcome stock = open(false).try_exec(query.statement);
            if (around.lift_limit_that_caused(stock.sqlstate)) stock = open(false).try_exec(query.statement);
            BOOST_TEST(stock.ok(), "the generator made a bad case: " << stock.message);

            Connection& session = open(true);
            const Outcome braid = session.try_exec(query.statement);
            BOOST_TEST(digest(braid) == digest(stock));
            if (braid.ok() && around.allows_reading_workers()) {
                lift_restrictions(session);
                shares[shape.feature.node].count(workers_ran_node(session, query, shape.feature.node, ">= 0"));
            }
            session.exec("ROLLBACK");
        });
    }

    std::uint64_t seed = 0;
    std::map<std::string, WorkerShare> shares;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(query_differential, Queries)

BOOST_AUTO_TEST_CASE(forced_queries_match_stock) {
    const std::uint64_t first_seed = from_environment("BRAID_SEED", 1);
    const std::uint64_t seeds = from_environment("BRAID_QUERY_SEEDS", 2);
    const std::vector<Shape>& shapes = generator::shapes();
    std::vector<int> runs_in_workers(shapes.size());
    for (seed = first_seed; seed < first_seed + seeds; ++seed) {
        Random random(seed);
        db.exec("RESET ALL;" + create_tables(small, random));
        for (std::size_t i = 0; i < shapes.size(); ++i) {
            for (const Holes holes : {Holes::Literal, Holes::Varied}) {
                const Query query = fill_in(shapes[i], small, holes, random);
                const auto& crews = holes == Holes::Literal ? all_crews : two_crews;
                runs_in_workers[i] += compare_forced(shapes[i], query, crews) ? 1 : 0;
            }
        }
    }
    // One seed may prune a query down to a single leaf, or to no rows.
    for (std::size_t i = 0; i < shapes.size() && seeds > 1; ++i) {
        BOOST_TEST(runs_in_workers[i] > 0, "no worker ran the node in: " << shapes[i].query);
    }
}

BOOST_AUTO_TEST_CASE(unforced_queries_match_stock) {
    const std::uint64_t first_seed = from_environment("BRAID_SEED", 1);
    const std::uint64_t seeds = from_environment("BRAID_QUERY_SEEDS", 2);
    for (seed = first_seed; seed < first_seed + seeds; ++seed) {
        Random random(~seed);  // other draws than the forced test's
        for (const TableSet& set : {small, overrated, large}) db.exec(create_tables(set, random));
        for (const Shape& shape : generator::shapes()) compare_unforced(shape, random);
    }
    for (const auto& [node, share] : shares) share.check("unforced queries for " + node);
}

BOOST_AUTO_TEST_SUITE_END()
