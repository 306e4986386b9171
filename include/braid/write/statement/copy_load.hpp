#pragma once

#include "braid/write/copy/raw_input.hpp"
#include "braid/write/plan/blockers.hpp"

namespace braid::write {

// A COPY FROM whose privileges have been checked, and whose input is open.
struct CopyRequest {
    const CopyStmt* statement;
    ParseState* names;
    CopyFromState parser;
    RawInput* input;
    TimestampTz started_at;
};

// Loads the input in parallel and returns the number of rows. Or else it consumes nothing, and gives the reasons.
std::optional<uint64> load_in_parallel(const CopyRequest& request, Blockers* blockers);

}  // namespace braid::write
