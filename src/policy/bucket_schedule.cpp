#include "braid/policy/bucket_schedule.hpp"

#include <algorithm>
#include <bit>
#include <cassert>
#include <tuple>

namespace braid::policy {
namespace {

constexpr double kBucketBytes = 256 * 1024;
constexpr size_t kLeastPieceBytes = 8 * 1024;
constexpr uint32_t kBucketsPerParticipant = 8;
constexpr uint32_t kMostBuckets = 1024;
constexpr uint64_t kSkewFactor = 5;

void sort_largest_first(std::span<BucketJob> jobs) {
    std::ranges::sort(jobs, [](const BucketJob& a, const BucketJob& b) {
        return std::tie(b.bytes, a.bucket, a.part) < std::tie(a.bytes, b.bucket, b.part);
    });
}

}  // namespace

uint32_t bucket_count(double bytes, int participants, size_t buffer_bytes) {
    const auto for_cache = static_cast<uint32_t>(std::min<double>(bytes / kBucketBytes, kMostBuckets));
    const auto affordable = static_cast<uint32_t>(std::clamp<size_t>(buffer_bytes / kLeastPieceBytes, 1, kMostBuckets));
    return std::min(std::bit_ceil(std::max(for_cache, kBucketsPerParticipant * participants)),
                    std::bit_floor(affordable));
}

std::span<BucketJob> schedule_buckets(std::span<const BucketSize> sizes, int participants, std::span<BucketJob> jobs) {
    assert(!sizes.empty() && participants > 0 && jobs.size() >= most_jobs(sizes.size(), participants));
    uint64_t total = 0;
    for (uint32_t bucket = 0; bucket < sizes.size(); ++bucket) {
        jobs[bucket] = {bucket, 0, 1, sizes[bucket].divisible + sizes[bucket].whole};
        total += jobs[bucket].bytes;
    }
    sort_largest_first(jobs.first(sizes.size()));
    const uint64_t median = jobs[sizes.size() / 2].bytes;
    const size_t filled = std::ranges::count_if(jobs.first(sizes.size()), [](auto& job) { return job.bytes > 0; });

    // Parts of at least half a fair share, so that there are at most twice as many as participants.
    const uint64_t part_bytes = total / (2 * static_cast<uint64_t>(participants)) + 1;
    size_t count = filled;
    for (BucketJob& job : jobs.first(filled)) {
        const BucketSize& size = sizes[job.bucket];
        if (job.bytes > kSkewFactor * median && size.divisible > size.whole) {
            job.parts = static_cast<uint32_t>(std::clamp<uint64_t>(size.divisible / part_bytes, 1, participants));
            job.bytes = size.divisible / job.parts + size.whole;
            for (uint32_t part = 1; part < job.parts; ++part) {
                jobs[count++] = {job.bucket, part, job.parts, job.bytes};
            }
        }
    }
    sort_largest_first(jobs.first(count));
    return jobs.first(count);
}

}  // namespace braid::policy
