// Runs one load on stock and on pg_braid, and compares what a client sees.
#pragma once

#include "fixture.hpp"

struct Trial {
    std::string before{};
    std::string load;
    // Runs in the load's transaction, if the load succeeds. It may fail.
    std::string observe = "SELECT tableoid, count(*), sum(hashtext(t::text)) FROM t GROUP BY 1 ORDER BY 1";
};

// A source s (id, k, v) and an empty target t, with so little memory that a load takes several rounds.
struct SeveralRounds : Server {
    static constexpr int rows = 18'000;
    static constexpr const char* all_rows = "INSERT 0 18000";
    static constexpr const char* load = "INSERT INTO t SELECT * FROM s";

    SeveralRounds();

    // Takes both runs back, and requires the second to be parallel. Returns the first SQLSTATE, or the command tag.
    std::string as_stock(const Trial& trial);
    // How often the load fires the triggers of this constraint.
    std::int64_t checks_of(const std::string& constraint, const std::string& insert);
};
