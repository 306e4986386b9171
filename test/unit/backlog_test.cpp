#include "braid/policy/backlog.hpp"

#include <boost/test/unit_test.hpp>
#include <deque>
#include <random>
#include <vector>

using namespace braid::policy;

BOOST_AUTO_TEST_SUITE(backlog)

BOOST_AUTO_TEST_CASE(rows_come_out_once_and_in_order_and_a_full_pool_takes_none) {
    constexpr LaneId kLanes = 7;
    constexpr size_t kPoolBytes = size_t{24} * 1024;
    std::vector<uint64_t> memory(Backlog::size_for(kLanes, kPoolBytes) / sizeof(uint64_t) + 1);
    Backlog* backlog = Backlog::create(memory.data(), kLanes, kPoolBytes);
    std::vector<std::deque<uint64_t>> expected(kLanes);
    std::vector<uint32_t> jobs(kLanes);
    std::mt19937 random(1);
    uint64_t line = uint64_t{1} << 40;
    int refusals = 0;

    const auto take = [&](LaneId lane, size_t room) {
        std::vector<StoredRow> out(room);
        const Backlog::Job job = backlog->take(lane, out);
        BOOST_TEST_REQUIRE((job.rows > 0) == !expected[lane].empty());
        BOOST_TEST_REQUIRE(job.number == jobs[lane]);
        jobs[lane] += job.rows > 0 ? 1 : 0;
        for (size_t i = 0; i < job.rows; ++i, expected[lane].pop_front()) {
            BOOST_TEST_REQUIRE(out[i].line() == expected[lane].front());
        }
    };
    for (int step = 0; step < 2000; ++step) {
        const auto lane = static_cast<LaneId>(random() % kLanes);
        std::vector<StoredRow> rows(random() % 300);
        for (StoredRow& row : rows) row = StoredRow::at(1, 1, ++line);
        if (backlog->add(lane, rows)) {
            for (const StoredRow& row : rows) expected[lane].push_back(row.line());
        } else {
            ++refusals;
        }
        if (random() % 2 == 0) take(lane, Backlog::kChunkRows + random() % 400);
        BOOST_TEST_REQUIRE(backlog->rows_of(lane) == expected[lane].size());
    }
    for (LaneId lane = 0; lane < kLanes; ++lane) take(lane, kPoolBytes);
    BOOST_TEST(backlog->empty());
    BOOST_TEST(refusals > 0);
}

BOOST_AUTO_TEST_SUITE_END()
