#pragma once

#include "braid/copy/raw_input.hpp"
#include "braid/write/blockers.hpp"

namespace braid::copy {

// A COPY FROM whose privileges have been checked, and whose input is open.
struct CopyRequest {
    const CopyStmt* statement;
    ParseState* names;
    CopyFromState parser;
    RawInput* input;
};

// Loads the input in parallel and returns the number of rows. Or else it consumes nothing, and gives the reasons.
std::optional<uint64> load_in_parallel(const CopyRequest& request, write::Blockers* blockers);

void install_copy();

}  // namespace braid::copy
