#pragma once

#include "braid/backfill/source.hpp"

namespace braid::backfill {

// A statement that reads a whole table for each batch makes a job quadratic. A worker looks for that in a batch now and
// then, with the server's counts of the rows that it has read.
class RescanWatch {
public:
    // Before a batch's transaction. Returns whether to look at that batch.
    bool begin_batch(const Stream& stream);
    // The warning, if the batch that visited so many source rows has read far more than that.
    static const char* warning(const Stream& stream, const Source& source, int64 visits);

private:
    std::array<TimestampTz, policy::kMostStreams> looked_at_{};
};

}  // namespace braid::backfill
