// Times pg_braid against stock on a throwaway cluster. Run it with `make bench`.
#include <iomanip>
#include <iostream>
#include <thread>

#include "bench/change_cases.hpp"
#include "bench/copy_cases.hpp"
#include "bench/database.hpp"
#include "bench/report.hpp"

namespace bench {
namespace {

template <typename Case>
std::vector<Case> joined(std::vector<Case> cases, const std::vector<Case>& more) {
    cases.insert(cases.end(), more.begin(), more.end());
    return cases;
}

std::vector<BulkCase> all_bulk_cases(std::int64_t rows) {
    return joined(with_copy_cases(bulk_cases(rows)), change_cases(rows));
}

void check_case_names(const Options& options) {
    std::set<std::string> unknown = options.cases;
    std::string known;
    for (const BulkCase& workload : all_bulk_cases(options.rows)) {
        unknown.erase(workload.name);
        known += workload.name + ", ";
    }
    for (const ReadCase& workload : read_cases(options.rows)) {
        unknown.erase(workload.name);
        known += workload.name + ", ";
    }
    unknown.erase("small");
    unknown.erase("sweep");
    unknown.erase("backfill");
    if (!unknown.empty())
        throw std::invalid_argument("no case '" + *unknown.begin() + "' among " + known + "small, sweep, backfill");
}

// A case that fails is reported and left out, so that the others' minutes of measuring are not lost.
bool attempt(const std::string& name, const std::function<void()>& measurement) {
    std::cerr << "==> Measuring " << name << '\n';
    try {
        measurement();
        return true;
    } catch (const std::exception& error) {
        std::cerr << "error: " << name << ": " << error.what() << '\n';
        return false;
    }
}

// Other work for every core, for as long as the threads live.
std::vector<std::jthread> keep_cores_busy() {
    std::vector<std::jthread> threads(std::thread::hardware_concurrency());
    for (std::jthread& thread : threads) {
        thread = std::jthread([](const std::stop_token& stop) {
            while (!stop.stop_requested()) continue;
        });
    }
    return threads;
}

// Virtual cores may share a real one. This bounds what a second process can add to any case.
double work_of_two_sessions(const support::Cluster& cluster) {
    const std::string work = "SELECT count(DISTINCT hashint4(g)) FROM (SELECT generate_series(1, 500000) g) numbers";
    support::Connection first = cluster.connect();
    support::Connection second = cluster.connect();
    Series gains;
    for (int pair = 0; pair < 7; ++pair) {
        const double alone = seconds_of([&] { first.exec(work); });
        gains.push_back(2 * alone / seconds_of([&] {
                            second.send(work);
                            first.exec(work);
                            second.wait();
                        }));
    }
    return median(gains);
}

bool run(const Options& options) {
    check_case_names(options);
    const auto cluster = start_server(options);
    const std::string version = cluster->connect().text("SHOW server_version");

    const std::vector<std::jthread> other_work = options.busy ? keep_cores_busy() : std::vector<std::jthread>();
    bool ok = true;
    std::vector<BulkResult> bulk;
    std::vector<SmallResult> small;
    for (const BulkCase& workload : all_bulk_cases(options.rows)) {
        if (!options.selects(workload.name)) continue;
        if (workload.needs_logical_wal) cluster->restart({{"wal_level", "logical"}});
        ok &= attempt(workload.name, [&] { bulk.push_back(measure(*cluster, workload, options)); });
        if (workload.needs_logical_wal) cluster->restart({{"wal_level", "replica"}});
    }
    if (options.selects("small")) {
        for (const SmallCase& workload : joined(with_copy_cases(small_cases()), small_change_cases())) {
            ok &= attempt(workload.label, [&] { small.push_back(measure(*cluster, workload, options)); });
        }
    }
    std::vector<SweepLine> sweep;
    for (const int partitions : {1, 32, 2000}) {
        if (!options.selects("sweep")) continue;
        ok &= attempt("sweep, " + std::to_string(partitions),
                      [&] { sweep = joined(sweep, measure_sweep(*cluster, partitions, options)); });
    }
    std::vector<BackfillResult> backfills;
    if (options.selects("backfill"))
        ok &= attempt("backfill", [&] { backfills = measure_backfills(*cluster, options); });
    std::vector<ReadResult> reads;
    ReadRunner reader(*cluster, options);
    for (const ReadCase& workload : read_cases(options.rows)) {
        if (!options.selects(workload.name)) continue;
        ok &= attempt(workload.name, [&] { reads.push_back(reader.measure(workload)); });
    }

    std::cout << "PostgreSQL " << version << ", " << std::thread::hardware_concurrency()
              << (options.busy ? " busy" : "") << " cores, " << (options.default_settings ? "default settings, " : "")
              << "fsync " << (options.fsync ? "on" : "off") << ", medians of " << options.pairs
              << " pairs after a warm-up" << (options.pairs < 5 ? " (too few to publish)" : "") << ".\n"
              << "Two independent sessions do " << std::setprecision(3) << work_of_two_sessions(*cluster)
              << " times the work of one here.\n";
    print_report(bulk, small, backfills, reads);
    print_sweep(sweep, sweep_sizes(options));
    return ok;
}

}  // namespace
}  // namespace bench

int main() {
    try {
        return bench::run(bench::options_from_environment()) ? 0 : 1;
    } catch (const std::exception& error) {
        std::cerr << "error: " << error.what() << '\n';
        return 1;
    }
}
