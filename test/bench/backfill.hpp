// A backfill job against the loop that people write by hand.
#pragma once

#include "bench/options.hpp"
#include "bench/timing.hpp"
#include "support/cluster.hpp"

namespace bench {

struct BackfillResult {
    std::string label;
    double target = 0;
    Series usual{};  // The loop, or the writes without a mirror.
    Series job{};
    double late_over_early = 0;
    double late_over_early_beside_old_snapshot = 0;
    double worker_bytes = 0;
};

std::vector<BackfillResult> measure_backfills(const support::Cluster& cluster, const Options& options);

}  // namespace bench
