#include "braid/policy/token_bucket.hpp"

#include <algorithm>
#include <cassert>
#include <cmath>

namespace braid::policy {
namespace {

constexpr int64_t kBatchesPerSecond = 10;
constexpr double kSecond = 1e6;

}  // namespace

int64_t TokenBucket::largest_batch() const {
    return rate == kUnlimited ? INT64_MAX : std::max<int64_t>(1, rate / kBatchesPerSecond);
}

// A debt from a higher rate is forgiven. So is any debt if the clock has been set back, which could otherwise last
// hours.
double TokenBucket::tokens_at(int64_t now) const {
    if (rate == kUnlimited || now < updated_at) {
        return 0;
    }
    const auto batch = static_cast<double>(largest_batch());
    const double earned = static_cast<double>(now - updated_at) / kSecond * static_cast<double>(rate);
    return std::min(std::max(tokens, -batch) + earned, static_cast<double>(rate) / kBatchesPerSecond);
}

int64_t TokenBucket::time_to_wait(int64_t now) const {
    const double debt = -tokens_at(now);
    return debt <= 0 ? 0 : static_cast<int64_t>(std::ceil(debt / static_cast<double>(rate) * kSecond));
}

double TokenBucket::tokens_after(int64_t rows, int64_t now) const {
    assert(rows >= 0 && rate >= kUnlimited);
    return rate == kUnlimited ? 0 : tokens_at(now) - static_cast<double>(rows);
}

}  // namespace braid::policy
