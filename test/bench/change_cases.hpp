// The workloads that change rows.
#pragma once

#include "bench/cases.hpp"

namespace bench {

std::vector<BulkCase> change_cases(std::int64_t rows);
std::vector<SmallCase> small_change_cases();

}  // namespace bench
