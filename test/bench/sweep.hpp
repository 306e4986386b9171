// Measures loads of every size, to show that no threshold of pg_braid's makes one slower than on stock.
#pragma once

#include "bench/options.hpp"
#include "bench/timing.hpp"
#include "support/cluster.hpp"

namespace bench {

struct SweepLine {
    std::string label;
    std::vector<double> ratios;  // For each of sweep_sizes(), stock's time over pg_braid's.
};

std::vector<std::int64_t> sweep_sizes(const Options& options);

// Throws if pg_braid gives a result other than stock's.
std::vector<SweepLine> measure_sweep(const support::Cluster& cluster, int partitions, const Options& options);

}  // namespace bench
