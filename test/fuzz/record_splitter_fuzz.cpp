// A libFuzzer target. Run it with `make fuzz`.
#include "unit/splitter_check.hpp"

#include <cstdint>
#include <cstdlib>
#include <iostream>

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    const std::string fault = check_splitter({reinterpret_cast<const char*>(data), size});
    if (!fault.empty()) {
        std::cerr << "RecordSplitter gave " << fault << '\n';
        std::abort();
    }
    return 0;
}
