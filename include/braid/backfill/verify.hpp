#pragma once

#include "braid/backfill/job.hpp"

namespace braid::backfill {

struct Differences {
    int64 missing;
    int64 extra;
    int64 different;
};

// Of a copy stream, for the active snapshot.
Differences count_differences(const Job& job, const Stream& stream);

}  // namespace braid::backfill
