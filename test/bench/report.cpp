#include "bench/report.hpp"

#include <cmath>
#include <iomanip>
#include <iostream>
#include <sstream>

namespace bench {
namespace {

using Cells = std::vector<std::string>;

void print_table(const std::string& caption, const Cells& header, std::vector<Cells> rows) {
    if (rows.empty()) return;
    rows.insert(rows.begin(), {header, Cells(header.size(), "---")});
    std::vector<int> widths(header.size());
    for (const Cells& row : rows) {
        for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], static_cast<int>(row[i].size()));
    }
    std::cout << '\n' << caption << "\n\n" << std::left;
    for (const Cells& row : rows) {
        for (std::size_t i = 0; i < row.size(); ++i) std::cout << "| " << std::setw(widths[i]) << row[i] << ' ';
        std::cout << "|\n";
    }
}

std::string fixed(double value, int decimals = 2) {
    std::ostringstream text;
    text << std::fixed << std::setprecision(decimals) << value;
    return text.str();
}

std::string megabytes(double bytes) { return bytes > 0 ? fixed(bytes / (1024 * 1024), 1) : "-"; }

std::string range(const Series& values, double from, double to) {
    return fixed(quantile(values, from)) + "-" + fixed(quantile(values, to));
}

std::string verdict(double ratio, double target) { return fixed(target) + (ratio >= target ? " met" : " MISSED"); }

Series speedups(const BulkResult& result, Way way) {
    return ratios(result.runs.at(Way::stock).seconds, result.runs.at(way).seconds);
}

std::string speedup(const BulkResult& result, Way way) {
    return result.runs.contains(way) ? fixed(median(speedups(result, way))) : "";
}

void print_speed(const std::vector<BulkResult>& results) {
    std::vector<Cells> rows;
    for (const BulkResult& result : results) {
        const Series pairs = speedups(result, Way::braid);
        rows.push_back({result.workload.name, std::to_string(result.rows),
                        fixed(1000 * median(result.runs.at(Way::stock).seconds), 0),
                        fixed(1000 * median(result.runs.at(Way::braid).seconds), 0), fixed(median(pairs)),
                        range(pairs, 0, 1), verdict(median(pairs), result.workload.target), speedup(result, Way::split),
                        speedup(result, Way::pinned), speedup(result, Way::round_robin),
                        speedup(result, Way::one_writer)});
    }
    print_table("Bulk writes. Ratios are stock's time over the other's. Split is two stock sessions with half each.",
                {"Case", "Rows", "Stock ms", "pg_braid ms", "Ratio", "Range", "Target", "Split", "pinned",
                 "round_robin", "max_writers=1"},
                rows);
}

void print_resources(const std::vector<BulkResult>& results) {
    std::vector<Cells> rows;
    for (const BulkResult& result : results) {
        const auto against_stock = [&](Series Runs::*bytes) {
            return fixed(median(ratios(result.runs.at(Way::braid).*bytes, result.runs.at(Way::stock).*bytes)));
        };
        const Resources& used = result.resources;
        rows.push_back({result.workload.name, against_stock(&Runs::wal_bytes), against_stock(&Runs::table_bytes),
                        against_stock(&Runs::total_bytes), megabytes(used.peak_buffered_bytes),
                        megabytes(used.braid_private_bytes), megabytes(used.stock_private_bytes),
                        fixed(100 * used.serial_share, 1) + "%"});
    }
    print_table(
        "Resources. WAL and sizes are pg_braid's over stock's (target: at most 1.10). Buffered is EXPLAIN's Peak\n"
        "Buffered Bytes. Private is the peak sum of RssAnon over the statement's processes. Serial share is the\n"
        "leader's CPU time while no worker is alive, over all CPU time (target: at most 5% with a partial source).",
        {"Case", "WAL", "Table", "With indexes", "Buffered MB", "Private MB", "Stock private MB", "Serial share"},
        rows);
}

void print_small(const std::vector<SmallResult>& results) {
    std::vector<Cells> rows;
    for (const SmallResult& result : results) {
        const Series pairs = ratios(result.stock, result.braid);
        rows.push_back({result.label, fixed(1e6 * median(result.stock), 1), fixed(1e6 * median(result.braid), 1),
                        fixed(median(pairs), 3), range(pairs, 0.25, 0.75), verdict(median(pairs), result.target)});
    }
    print_table("Small statements, in short bursts taken in turn.",
                {"Statement", "Stock us", "pg_braid us", "Ratio", "Quartiles", "Target"}, rows);
}

void print_backfills(const std::vector<BackfillResult>& results) {
    std::vector<Cells> rows;
    for (const BackfillResult& result : results) {
        const Series pairs = ratios(result.usual, result.job);
        const auto drift = [](double ratio) { return ratio > 0 ? fixed(ratio) : "-"; };
        rows.push_back({result.label, fixed(1000 * median(result.usual), 0), fixed(1000 * median(result.job), 0),
                        fixed(median(pairs)), range(pairs, 0, 1), verdict(median(pairs), result.target),
                        drift(result.late_over_early), drift(result.late_over_early_beside_old_snapshot),
                        megabytes(result.worker_bytes)});
    }
    print_table(
        "Backfills with two workers, against a PL/pgSQL keyset loop. Drift is the time of the job's last tenth\n"
        "over that of its second. Private is a worker's peak RssAnon.",
        {"Case", "Usual ms", "pg_braid ms", "Ratio", "Range", "Target", "Drift", "With an old snapshot", "Private MB"},
        rows);
}

void print_reads(const std::vector<ReadResult>& results) {
    std::vector<Cells> rows;
    double sum_of_logarithms = 0;
    for (const ReadResult& result : results) {
        if (result.stock.empty()) {
            rows.push_back({result.workload.name, "", "", "stock's plan", "", "", ""});
            continue;
        }
        const Series pairs = ratios(result.stock, result.braid);
        sum_of_logarithms += std::log(median(pairs));
        rows.push_back({result.workload.name, fixed(1000 * median(result.stock), 1),
                        fixed(1000 * median(result.braid), 1), fixed(median(pairs)), range(pairs, 0, 1),
                        verdict(median(pairs), result.workload.target),
                        result.rival.empty() ? "" : fixed(median(ratios(result.stock, result.rival)))});
    }
    if (results.size() > 1 && results.front().workload.name.starts_with("tpch")) {
        const double mean = std::exp(sum_of_logarithms / static_cast<double>(results.size()));
        rows.push_back({"geometric mean", "", "", fixed(mean), "", verdict(mean, 1.15), ""});
    }
    print_table("Reads, planning included. Rival is a hand-written query on stock.",
                {"Case", "Stock ms", "pg_braid ms", "Ratio", "Range", "Target", "Rival"}, rows);
}

}  // namespace

void print_report(const std::vector<BulkResult>& bulk, const std::vector<SmallResult>& small,
                  const std::vector<BackfillResult>& backfills, const std::vector<ReadResult>& reads) {
    print_speed(bulk);
    print_resources(bulk);
    print_small(small);
    print_backfills(backfills);
    print_reads(reads);
}

void print_sweep(const std::vector<SweepLine>& lines, const std::vector<std::int64_t>& sizes) {
    Cells header{"Load"};
    for (const std::int64_t rows : sizes) header.push_back(std::to_string(rows));
    std::vector<Cells> rows;
    for (const SweepLine& line : lines) {
        rows.push_back({line.label});
        for (const double ratio : line.ratios) rows.back().push_back(fixed(ratio));
    }
    print_table(
        "Loads by their number of rows. Targets: 0.95 everywhere, and for INSERT 1.3 at 1,000 rows and 2.0 at 10,000.",
        header, rows);
}

}  // namespace bench
