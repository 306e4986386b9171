// Makes up a chain of functions with some hazard at its end, and a load that uses the chain somewhere.
#pragma once

#include <cstdint>
#include <string>

#include "generated/surroundings.hpp"

namespace generator {

enum class RunsIn : std::uint8_t { Writers, Leader, Stock };

struct FunctionCase {
    // It has a source s and a target t, a table log and a sequence numbers.
    Statements setup;
    // Just before each load.
    Statements before;
    std::string load;
    int rows;
    RunsIn runs_in;
};

// With the setting test.probe on, the last function fails, and its message is "in a worker" or "in the leader". The
// setting test.leader must hold the leader's process id.
FunctionCase generate_function_case(std::uint64_t seed);

}  // namespace generator
