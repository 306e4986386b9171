// Loads as users run them: without braid.force, at sizes past the real thresholds, and beside stock.
#pragma once

#include "fixture.hpp"

#include <cstdint>
#include <string>

// A session on default settings, and a table s (id, k, v) that is large enough for a partial source.
struct Unforced : Server {
    static constexpr int rows = 120'000;

    Unforced() { set_up(); }
    explicit Unforced(const Settings& settings, std::function<void()> before_exec = {})
        : Server(settings, std::move(before_exec)) {
        set_up();
    }

    // Reads the numbers from 1 to 200,000, which come to more than a megabyte, into the target's columns.
    static std::string copy_numbers(const std::string& target) {
        return compose("COPY {} FROM PROGRAM 'seq 1 200000'", target);
    }

    struct Result {
        // The command tag or the SQLSTATE.
        std::string verdict;
        std::string message;
        std::string rows;  // A checksum of t.
        std::int64_t worker_rows = 0;
        std::string fallback_reasons;
    };

    // Runs the load after `start` and rolls it back.
    Result attempt(const std::string& load, bool on_braid, const std::string& start = "BEGIN");
    // Both ways give the same verdict and the same rows in t. Returns pg_braid's result.
    Result as_stock(const std::string& load, const std::string& start = "BEGIN");
    // The same, and workers wrote.
    void in_parallel_as_stock(const std::string& load, const std::string& start = "BEGIN");

    std::string plan_of(const std::string& statement);

private:
    void set_up();
};
