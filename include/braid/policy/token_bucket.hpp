#pragma once

#include <cstdint>

namespace braid::policy {

// Paces batches to a number of rows per second. A batch may start whenever the bucket is not in debt, and then pays
// for all its rows, so that small batches cannot starve large ones. Times are in microseconds.
struct TokenBucket {
    static constexpr int64_t kUnlimited = -1;
    static constexpr int64_t kPaused = 0;

    int64_t rate;  // for the methods, not kPaused
    double tokens;
    int64_t updated_at;

    // A fraction of a second's worth, which keeps the pace even and lets a new rate apply soon.
    [[nodiscard]] int64_t largest_batch() const;
    // 0 if a batch may start now.
    [[nodiscard]] int64_t time_to_wait(int64_t now) const;
    [[nodiscard]] double tokens_after(int64_t rows, int64_t now) const;

private:
    [[nodiscard]] double tokens_at(int64_t now) const;
};

}  // namespace braid::policy
