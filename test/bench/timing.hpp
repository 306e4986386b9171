// Timings taken in pairs, and their medians.
#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <vector>

namespace bench {

using Series = std::vector<double>;

inline double seconds_of(const std::function<void()>& work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// Interpolates between the two nearest values.
inline double quantile(Series values, double fraction) {
    std::sort(values.begin(), values.end());
    const double position = fraction * static_cast<double>(values.size() - 1);
    const auto below = static_cast<std::size_t>(position);
    const std::size_t above = std::min(below + 1, values.size() - 1);
    return values[below] + (values[above] - values[below]) * (position - static_cast<double>(below));
}

inline double median(const Series& values) { return quantile(values, 0.5); }

// Dividing pair by pair cancels a drift in the machine's speed, which a ratio of two medians would keep.
inline Series ratios(const Series& numerators, const Series& denominators) {
    Series result(numerators.size());
    std::transform(numerators.begin(), numerators.end(), denominators.begin(), result.begin(), std::divides());
    return result;
}

}  // namespace bench
