#pragma once

#include <algorithm>
#include <cassert>
#include <cstdint>

namespace braid::policy {

// Decides when a load of unknown size gains workers. The producer is behind for as long as it has to write rows
// itself; once that has cost several times what starting a worker does, the number of workers doubles.
class Ramp {
public:
    static constexpr uint64_t kPatienceNs = 8'000'000;

    explicit Ramp(int most_workers) : most_workers_(most_workers) {}

    // `behind_ns` is the producer's total time spent writing or waiting.
    [[nodiscard]] int workers_to_add(uint64_t behind_ns) const {
        return behind_ns < next_wave_at_ns_ ? 0 : std::min(std::max(workers_, 1), most_workers_ - workers_);
    }

    // An empty pool is asked again ever more rarely.
    void launched(int workers, uint64_t behind_ns) {
        assert(workers >= 0 && workers_ + workers <= most_workers_);
        workers_ += workers;
        patience_ns_ = workers > 0 ? kPatienceNs : patience_ns_ * 4;
        next_wave_at_ns_ = behind_ns + patience_ns_;
    }

private:
    int most_workers_;
    int workers_ = 0;
    uint64_t patience_ns_ = kPatienceNs;
    uint64_t next_wave_at_ns_ = kPatienceNs;
};

}  // namespace braid::policy
