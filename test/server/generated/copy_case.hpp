// Makes up a COPY into a table t.
#pragma once

#include "fixtures/copy_checks.hpp"
#include "generated/surroundings.hpp"

namespace generator {

struct CopyCase {
    Surroundings surroundings;
    // Creates t beforehand, unless the COPY's own transaction does.
    std::string setup;
    Copy copy;
};

// An odd seed gives a small file, forced into tiny chunks. An even one gives a megabyte or two, unforced.
// The session writes the binary files.
CopyCase generate_copy(std::uint64_t seed, Connection& db);

}  // namespace generator
