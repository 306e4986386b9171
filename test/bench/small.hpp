// Measures what pg_braid costs a statement too small to gain from it.
#pragma once

#include "bench/cases.hpp"
#include "bench/options.hpp"
#include "bench/timing.hpp"
#include "support/cluster.hpp"

namespace bench {

// Seconds a statement, one value for each short burst.
struct SmallResult {
    std::string label;
    double target;
    Series stock;
    Series braid;
};

// Throws if pg_braid gives a result other than stock's.
SmallResult measure(const support::Cluster& cluster, const SmallCase& workload, const Options& options);

}  // namespace bench
