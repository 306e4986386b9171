#include "braid/policy/bucket_schedule.hpp"

#include <algorithm>
#include <bit>
#include <boost/test/unit_test.hpp>
#include <map>
#include <random>
#include <set>
#include <vector>

using namespace braid::policy;

BOOST_AUTO_TEST_SUITE(bucket_schedule)

BOOST_AUTO_TEST_CASE(every_part_of_every_filled_bucket_is_scheduled_once_largest_first) {
    for (uint32_t seed = 0; seed < 500; ++seed) {
        std::mt19937 random(seed);
        const int participants = 1 + static_cast<int>(random() % 64);
        std::vector<BucketSize> sizes(size_t{1} << random() % 9);
        for (BucketSize& size : sizes) {
            size.divisible = random() % 4 == 0 ? 0 : random() % (random() % 20 == 0 ? 1'000'000 : 1000);
            size.whole = random() % 2 == 0 ? 0 : random() % 1000;
        }
        std::vector<BucketJob> room(most_jobs(sizes.size(), participants));
        const std::span<BucketJob> jobs = schedule_buckets(sizes, participants, room);

        std::map<uint32_t, std::multiset<uint32_t>> parts;
        for (const BucketJob& job : jobs) parts[job.bucket].insert(job.part);
        BOOST_TEST_REQUIRE(std::ranges::is_sorted(jobs, std::greater{}, &BucketJob::bytes));
        for (const BucketJob& job : jobs) {
            BOOST_TEST_REQUIRE(parts[job.bucket].size() == job.parts);
            BOOST_TEST_REQUIRE((job.part < job.parts && parts[job.bucket].count(job.part) == 1));
        }
        for (uint32_t bucket = 0; bucket < sizes.size(); ++bucket) {
            BOOST_TEST_REQUIRE(parts.contains(bucket) == (sizes[bucket].divisible + sizes[bucket].whole > 0));
        }
    }
}

BOOST_AUTO_TEST_CASE(only_the_divisible_side_of_a_huge_bucket_is_split) {
    std::vector<BucketSize> sizes(16, {100, 100});
    sizes[3] = {100'000, 100};
    sizes[7] = {100, 100'000};
    std::vector<BucketJob> room(most_jobs(sizes.size(), 4));
    const std::span<BucketJob> jobs = schedule_buckets(sizes, 4, room);
    BOOST_TEST(std::ranges::count(jobs, 3U, &BucketJob::bucket) == 3);
    BOOST_TEST(jobs.size() == 18U);
}

BOOST_AUTO_TEST_CASE(buckets_follow_the_data_as_far_as_the_buffer_allows) {
    constexpr size_t kMegabyte = size_t{1024} * 1024;
    BOOST_TEST(bucket_count(0, 3, 32 * kMegabyte) == 32U);
    BOOST_TEST(bucket_count(100.0 * kMegabyte, 3, 32 * kMegabyte) == 512U);
    BOOST_TEST(bucket_count(1e15, 3, 32 * kMegabyte) == 1024U);
    BOOST_TEST(bucket_count(1e15, 3, kMegabyte / 8) == 16U);
}

BOOST_AUTO_TEST_SUITE_END()
