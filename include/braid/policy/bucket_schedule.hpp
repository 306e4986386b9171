#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace braid::policy {

// One pass of the plan above an exchange: a bucket, or every `parts`-th piece of its first input.
struct BucketJob {
    uint32_t bucket;
    uint32_t part;
    uint32_t parts;
    uint64_t bytes;
};

struct BucketSize {
    uint64_t divisible;  // bytes that several participants could share
    uint64_t whole;      // bytes that each of them would read
};

// How many buckets for `bytes` of rows. Each should fit the processor's cache, each participant should get several,
// and a participant must be able to buffer a worthwhile piece of each in `buffer_bytes`. A power of two.
uint32_t bucket_count(double bytes, int participants, size_t buffer_bytes);

// Uses other bits than a hash table of the plan above would.
inline uint32_t bucket_of(uint32_t hash, uint32_t buckets) {
    constexpr uint64_t kOddMultiplier = 0xD6E8FEB86659FD93;
    return static_cast<uint32_t>((hash * kOddMultiplier) >> 40) & (buckets - 1);
}

inline size_t most_jobs(size_t buckets, int participants) { return buckets + 2 * static_cast<size_t>(participants); }

// Fills `jobs`, which has room for most_jobs(), largest first and without empty buckets. A bucket that is more than a
// participant's fair share, and far above the median, is split. All participants get the same answer.
std::span<BucketJob> schedule_buckets(std::span<const BucketSize> sizes, int participants, std::span<BucketJob> jobs);

}  // namespace braid::policy
