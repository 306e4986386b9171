// Measures one bulk write: every way of running it in turn, round after round.
#pragma once

#include <map>

#include "bench/cases.hpp"
#include "bench/options.hpp"
#include "bench/timing.hpp"
#include "support/cluster.hpp"

namespace bench {

enum class Way { stock, braid, split, pinned, round_robin, one_writer };

// One value a round in each series.
struct Runs {
    Series seconds;
    Series wal_bytes;
    Series table_bytes;
    Series total_bytes;  // With indexes.
};

struct Resources {
    double peak_buffered_bytes = 0;
    double stock_private_bytes = 0;
    double braid_private_bytes = 0;
    double serial_share = 0;
};

struct BulkResult {
    BulkCase workload;
    std::int64_t rows = 0;
    std::map<Way, Runs> runs;
    Resources resources;
};

// Throws if any way gives a result other than stock's, or if pg_braid's workers write nothing.
BulkResult measure(const support::Cluster& cluster, const BulkCase& workload, const Options& options);

}  // namespace bench
