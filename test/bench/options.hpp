// What the user asked of `make bench`.
#pragma once

#include <cstdint>
#include <set>
#include <string>

namespace bench {

struct Options {
    std::set<std::string> cases;  // Empty means all.
    std::int64_t rows = 0;
    std::int64_t pairs = 0;
    bool fsync = false;
    bool default_settings = false;  // A server as initdb leaves it, fsync included.
    bool busy = false;              // Other work keeps every core busy.
    bool quick = false;             // Time only stock and pg_braid.

    bool selects(const std::string& name) const { return cases.empty() || cases.contains(name); }
};

// Reads CASE, ROWS, PAIRS, FSYNC, DEFAULTS, BUSY and QUICK, which make passes on. Throws if one has a bad value.
Options options_from_environment();

}  // namespace bench
