// A backfill job against the loop that people write by hand.
#pragma once

#include "bench/options.hpp"
#include "bench/timing.hpp"
#include "support/cluster.hpp"

namespace bench {

inline constexpr double backfill_target = 2.0;

struct BackfillResult {
    int batch_rows = 0;
    Series loop{};
    Series job{};
    double late_over_early = 0;
    double worker_bytes = 0;
};

std::vector<BackfillResult> measure_backfills(const support::Cluster& cluster, const Options& options);

}  // namespace bench
