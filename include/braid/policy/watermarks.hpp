#pragma once

#include <algorithm>
#include <cassert>
#include <cstdint>

namespace braid::policy {

// Accounts for buffered bytes under a cap. Once a request is refused, all are refused until usage falls to the low
// watermark, so that producers and consumers each get long runs instead of trading places on every batch.
class Watermarks {
public:
    explicit Watermarks(uint64_t cap) : cap_(cap) {}

    [[nodiscard]] bool admits(uint64_t bytes) {
        if (used_ + bytes > cap_) {
            throttle();
        }
        return !throttled_;
    }

    void add(uint64_t bytes) {
        assert(used_ + bytes <= cap_);
        used_ += bytes;
        peak_ = std::max(peak_, used_);
    }

    // Returns true when this lifts the throttle.
    bool release(uint64_t bytes) {
        assert(bytes <= used_);
        used_ -= bytes;
        const bool lifted = throttled_ && used_ <= low();
        throttled_ = throttled_ && !lifted;
        return lifted;
    }

    // Only a release lifts the throttle, so it is never set while there is nothing to release.
    void throttle() { throttled_ = used_ > 0; }

    [[nodiscard]] bool throttled() const { return throttled_; }
    [[nodiscard]] bool near_cap() const { return used_ * 4 > cap_ * 3; }
    [[nodiscard]] uint64_t used() const { return used_; }
    [[nodiscard]] uint64_t peak() const { return peak_; }

private:
    [[nodiscard]] uint64_t low() const { return cap_ / 2; }

    uint64_t cap_;
    uint64_t used_ = 0;
    uint64_t peak_ = 0;
    bool throttled_ = false;
};

}  // namespace braid::policy
