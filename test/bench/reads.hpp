// The read workloads, as data, and their measurement.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bench/options.hpp"
#include "bench/timing.hpp"
#include "support/cluster.hpp"

namespace bench {

struct ReadCase {
    std::string name;
    double target = 0;       // The least acceptable stock time over pg_braid time.
    std::string setup;       // Neighbours with the same setup share one database.
    std::string settings{};  // For stock and pg_braid alike.
    std::string query;
    std::string rival{};               // What a user might write by hand instead. It runs on stock.
    std::string node = "BraidAppend";  // Must be in pg_braid's plan.
};

struct ReadResult {
    ReadCase workload;
    Series stock;
    Series braid;
    Series rival;  // Empty without one, and in a quick run.
};

// Their table t holds three times `rows`.
std::vector<ReadCase> read_cases(std::int64_t rows);

class ReadRunner {
public:
    ReadRunner(const support::Cluster& cluster, const Options& options) : cluster_(cluster), options_(options) {}

    // Throws if a result differs from stock's, or if pg_braid's plan lacks the node or its workers.
    ReadResult measure(const ReadCase& workload);

private:
    const support::Cluster& cluster_;
    const Options& options_;
    std::optional<std::string> loaded_setup_;
};

}  // namespace bench
