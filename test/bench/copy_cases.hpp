// Adds the COPY workloads, which take their rows and targets from the INSERT ones.
#pragma once

#include "bench/cases.hpp"

namespace bench {

std::vector<BulkCase> with_copy_cases(std::vector<BulkCase> cases);
std::vector<SmallCase> with_copy_cases(std::vector<SmallCase> cases);

}  // namespace bench
