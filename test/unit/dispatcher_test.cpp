#include <algorithm>
#include <bit>
#include <boost/test/unit_test.hpp>
#include <numeric>

#include "load_simulation.hpp"

using namespace simulation;

namespace {

constexpr std::array kWriterCounts{2, 3, 4, 8, 16, 33, 64};

Scenario random_scenario(std::mt19937& random) {
    const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
    Scenario scenario;
    scenario.writers = 2 + below(below(2) == 0 ? 3 : 63);
    scenario.lanes = 1 + below(below(2) == 0 ? 4 : 300);
    scenario.batches = below(400);
    scenario.every_writer_produces = below(2) == 0;
    scenario.routing = static_cast<Routing>(below(3));
    scenario.leader_role = static_cast<LeaderRole>(below(3));
    scenario.cap_bytes = uint64_t{kBatchBytes} * (3 + below(below(2) == 0 ? 4 : 200));
    for (LaneId lane = 0; lane < scenario.lanes; ++lane) {
        scenario.access.push_back(static_cast<Access>(below(3)));
    }
    scenario.produce_ns = 1'000 << below(10);
    scenario.latest_join_ns = uint64_t{100'000} << below(12);
    scenario.unqueueable_share = below(3) * 0.05;
    scenario.allocation_failure_share = below(3) * 0.05;
    scenario.lane_of = [lanes = scenario.lanes, hot_share = below(100)](int, std::mt19937& draw) {
        return static_cast<int>(draw() % 100) < hot_share ? 0 : static_cast<LaneId>(draw() % lanes);
    };
    return scenario;
}

// Writing dominates, so the ideal is every writer busy all the time.
Scenario write_bound(int writers, bool every_writer_produces) {
    Scenario scenario;
    scenario.writers = writers;
    scenario.lanes = 32;
    scenario.batches = 150 * writers;
    scenario.every_writer_produces = every_writer_produces;
    scenario.leader_role = every_writer_produces ? LeaderRole::Owner : LeaderRole::Helper;
    scenario.produce_ns = scenario.write_ns / 8 / writers;
    scenario.latest_join_ns = 1'000'000;
    return scenario;
}

double utilisation(const Outcome& outcome) {
    return std::accumulate(outcome.write_ns.begin(), outcome.write_ns.end(), 0.0) /
           static_cast<double>(outcome.finished_at_ns * outcome.write_ns.size());
}

void check_evened_out(const std::function<LaneId(int, int, std::mt19937&)>& lane_of) {
    for (const int writers : kWriterCounts) {
        for (const bool every_writer_produces : {false, true}) {
            Scenario scenario = write_bound(writers, every_writer_produces);
            scenario.lane_of = [&](int batch, std::mt19937& random) {
                return lane_of(batch, scenario.batches, random);
            };
            BOOST_TEST_CONTEXT(writers << " writers, all producing: " << every_writer_produces) {
                BOOST_TEST(utilisation(simulate(scenario, writers)) > 0.75);
            }
        }
    }
}

}  // namespace

BOOST_AUTO_TEST_SUITE(dispatcher)

BOOST_AUTO_TEST_CASE(every_batch_is_written_once_within_the_cap_and_the_lane_rules) {
    for (uint32_t seed = 0; seed < 1500; ++seed) {
        std::mt19937 random(seed);
        const Scenario scenario = random_scenario(random);
        const Outcome outcome = simulate(scenario, seed);
        BOOST_TEST_CONTEXT("seed " << seed) {
            BOOST_TEST_REQUIRE(outcome.all_finished);
            BOOST_TEST_REQUIRE(std::ranges::count(outcome.deliveries, 1) == scenario.batches);
            BOOST_TEST_REQUIRE(outcome.peak_bytes <= scenario.cap_bytes);
            BOOST_TEST_REQUIRE(outcome.access_kept);
            for (LaneId lane = 0; lane < scenario.lanes; ++lane) {
                if (scenario.access[lane] == Access::OneWriter && !scenario.every_writer_produces) {
                    BOOST_TEST_REQUIRE(std::ranges::is_sorted(outcome.batch_order[lane]));
                }
                if (scenario.routing == Routing::Pinned && scenario.unqueueable_share == 0) {
                    BOOST_TEST_REQUIRE(std::popcount(outcome.writers[lane]) <= 1);
                }
            }
        }
    }
}

BOOST_AUTO_TEST_CASE(one_hot_lane_keeps_all_writers_busy) {
    check_evened_out([](int, int, std::mt19937& random) { return random() % 10 == 0 ? random() % 32 : 0; });
}

BOOST_AUTO_TEST_CASE(a_moving_hot_lane_keeps_all_writers_busy) {
    check_evened_out([](int batch, int batches, std::mt19937&) { return batch * 8 / batches; });
}

BOOST_AUTO_TEST_CASE(even_lanes_keep_all_writers_busy) {
    check_evened_out([](int, int, std::mt19937& random) { return random() % 32; });
}

BOOST_AUTO_TEST_CASE(only_a_lane_that_backs_up_gains_owners) {
    Scenario scenario = write_bound(4, true);
    scenario.latest_join_ns = 0;
    scenario.produce_ns = scenario.write_ns;
    scenario.lane_of = [](int batch, std::mt19937&) { return batch % 10 == 0 ? 1 + batch / 10 % 31 : 0; };
    const Outcome outcome = simulate(scenario, 1);
    BOOST_TEST(outcome.rebalances > 0U);
    BOOST_TEST(std::popcount(outcome.writers[0]) > 1);
    BOOST_TEST(std::ranges::count_if(outcome.writers, std::has_single_bit<WriterSet>) == 31);
}

BOOST_AUTO_TEST_CASE(no_lane_gains_an_owner_near_the_cap) {
    Scenario scenario = write_bound(4, false);
    scenario.latest_join_ns = 0;
    scenario.produce_ns = 1'000;
    scenario.batches = 6;
    BOOST_TEST(simulate(scenario, 1).rebalances > 0U);
    scenario.cap_bytes = uint64_t{4} * kBatchBytes;
    BOOST_TEST(simulate(scenario, 1).rebalances == 0U);
}

BOOST_AUTO_TEST_SUITE_END()
