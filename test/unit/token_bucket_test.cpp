#include "braid/policy/token_bucket.hpp"

#include <algorithm>
#include <boost/test/unit_test.hpp>
#include <random>
#include <vector>

using braid::policy::TokenBucket;

namespace {

constexpr int64_t second = 1'000'000;

// Workers that share a bucket, take up to 20 ms for a batch and oversleep a little. Returns the rows that they start.
int64_t simulate(TokenBucket& bucket, int workers, int64_t batch_rows, int64_t from, int64_t to, std::mt19937& random) {
    std::vector<int64_t> wakes(workers, from);
    int64_t total = 0;
    for (auto next = wakes.begin(); *next < to; next = std::ranges::min_element(wakes)) {
        const int64_t now = *next;
        if (const int64_t wait = bucket.time_to_wait(now); wait > 0) {
            *next += wait + static_cast<int64_t>(random() % 2000);
            continue;
        }
        const int64_t rows = std::min(batch_rows, bucket.largest_batch());
        bucket = {bucket.rate, bucket.tokens_after(rows, now), now};
        total += rows;
        *next += static_cast<int64_t>(random() % 20'000);
    }
    return total;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(token_bucket)

BOOST_AUTO_TEST_CASE(workers_together_keep_each_new_rate_within_five_percent) {
    for (unsigned seed = 1; seed <= 100; ++seed) {
        std::mt19937 random(seed);
        const int workers = 1 + static_cast<int>(random() % 16);
        TokenBucket bucket{};
        for (int64_t from = second; from < 40 * second; from += 10 * second) {
            bucket.rate = 5 + static_cast<int64_t>(random() % (10U << random() % 16));
            const int64_t batch_rows = 1 + bucket.rate / 40 + static_cast<int64_t>(random() % 50'000);
            const int64_t rows = simulate(bucket, workers, batch_rows, from, from + 10 * second, random);
            BOOST_TEST(std::abs(rows - 10 * bucket.rate) <= bucket.rate / 2, "seed " << seed << " gave " << rows);
        }
    }
}

BOOST_AUTO_TEST_CASE(long_pause_earns_no_burst) {
    const TokenBucket bucket{1000, 0, 0};
    BOOST_TEST(bucket.tokens_after(0, 3600 * second) == 100);
}

BOOST_AUTO_TEST_CASE(neither_an_old_debt_nor_a_clock_set_back_stalls_it) {
    BOOST_TEST((TokenBucket{1, -1e6, 0}.time_to_wait(0)) == second);
    BOOST_TEST((TokenBucket{1, -1, 3600 * second}.time_to_wait(0)) == 0);
}

BOOST_AUTO_TEST_CASE(no_limit_never_waits) {
    const TokenBucket bucket{TokenBucket::kUnlimited, -500, 0};
    BOOST_TEST(bucket.time_to_wait(0) == 0);
    BOOST_TEST(bucket.largest_batch() == INT64_MAX);
}

BOOST_AUTO_TEST_SUITE_END()
