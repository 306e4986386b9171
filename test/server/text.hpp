// Putting SQL together.
#pragma once

#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

// Replaces each {} with the next argument. GCC 12 has no std::format.
template <typename... Arguments>
std::string compose(std::string_view pattern, const Arguments&... arguments) {
    std::ostringstream text;
    const auto append = [&](const auto& argument) {
        const std::size_t hole = pattern.find("{}");
        if (hole == std::string_view::npos) throw std::logic_error("more arguments than holes after: " + text.str());
        text << pattern.substr(0, hole) << argument;
        pattern.remove_prefix(hole + 2);
    };
    (append(arguments), ...);
    text << pattern;
    return text.str();
}

inline std::string join(const std::vector<std::string>& parts, std::string_view separator = ", ") {
    std::string text;
    for (std::size_t i = 0; i < parts.size(); ++i) {
        if (i > 0) text += separator;
        text += parts[i];
    }
    return text;
}

inline bool contains(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }
