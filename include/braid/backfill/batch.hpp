#pragma once

#include "braid/backfill/source.hpp"

namespace braid::backfill {

// One try at the range in a slot, or at the start of that range.
struct Batch {
    const Stream* stream;
    int slot;
    WalkLimit limit;
    bool skips = false;  // passes the rows that fail, if they have a key that the user has skipped
    bool looks_for_rescans = false;

    // These are set as soon as they are known, so that they can describe an error.
    std::optional<KeyRange> range{};
    Walk walk{};

    // Runs the rows and marks them as done, all in the current transaction. Does nothing if another worker has taken
    // the slot.
    void run();
    [[nodiscard]] bool has_skipped_key() const;
};

}  // namespace braid::backfill
