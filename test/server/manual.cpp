#include "manual.hpp"

#include "support/process.hpp"

#include <cstdlib>

std::vector<std::string> sql_examples(const std::string& page, const std::string& heading) {
    const std::string text = support::read_file(std::filesystem::path(std::getenv("BRAID_MANUAL")) / page);
    const std::string opening = "```sql\n";
    std::vector<std::string> examples;
    for (std::size_t at = text.find(heading); (at = text.find(opening, at)) != std::string::npos;) {
        at += opening.size();
        examples.push_back(text.substr(at, text.find("```", at) - at));
    }
    return examples;
}
