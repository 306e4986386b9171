#include "bench/options.hpp"

#include <charconv>
#include <cstdlib>
#include <sstream>
#include <stdexcept>

namespace bench {
namespace {

std::string variable(const std::string& name, const std::string& fallback) {
    const char* value = std::getenv(name.c_str());
    return value != nullptr && *value != '\0' ? value : fallback;
}

std::int64_t positive_number(const std::string& name, const std::string& fallback) {
    const std::string text = variable(name, fallback);
    const char* end = text.data() + text.size();
    std::int64_t number = 0;
    if (std::from_chars(text.data(), end, number).ptr != end || number <= 0) {
        throw std::invalid_argument(name + " must be a positive whole number, not '" + text + "'");
    }
    return number;
}

bool switched_on(const std::string& name) {
    const std::string text = variable(name, "off");
    if (text != "on" && text != "off") throw std::invalid_argument(name + " must be on or off, not '" + text + "'");
    return text == "on";
}

}  // namespace

Options options_from_environment() {
    Options options;
    std::istringstream names(variable("CASE", ""));
    for (std::string name; std::getline(names, name, ',');) options.cases.insert(name);
    options.rows = positive_number("ROWS", "1000000");
    options.pairs = positive_number("PAIRS", "5");
    options.default_settings = switched_on("DEFAULTS");
    options.fsync = switched_on("FSYNC") || options.default_settings;
    options.busy = switched_on("BUSY");
    options.quick = switched_on("QUICK");
    return options;
}

}  // namespace bench
