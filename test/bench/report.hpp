// Prints results as Markdown tables.
#pragma once

#include <vector>

#include "bench/backfill.hpp"
#include "bench/bulk.hpp"
#include "bench/reads.hpp"
#include "bench/small.hpp"
#include "bench/sweep.hpp"

namespace bench {

void print_report(const std::vector<BulkResult>& bulk, const std::vector<SmallResult>& small,
                  const std::vector<BackfillResult>& backfills, const std::vector<ReadResult>& reads);

void print_sweep(const std::vector<SweepLine>& lines, const std::vector<std::int64_t>& sizes);

}  // namespace bench
