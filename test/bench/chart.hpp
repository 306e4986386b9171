#pragma once

#include <string>
#include <vector>

#include "bench/bulk.hpp"

namespace bench {

// An SVG bar chart of stock, split connections and pg_braid, for the cases that timed all three.
std::string draw_chart(const std::vector<BulkResult>& results, const std::string& title);

}  // namespace bench
