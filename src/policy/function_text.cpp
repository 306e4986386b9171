#include "braid/policy/function_text.hpp"

#include <algorithm>

namespace braid::policy {
namespace {

constexpr std::string_view kSpace = " \t\r\n\f";

char lowered(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }

bool is_word_byte(char c) {
    return (lowered(c) >= 'a' && lowered(c) <= 'z') || (c >= '0' && c <= '9') || c == '_' || (c & 0x80) != 0;
}

bool is_keyword(std::string_view word, std::string_view keyword) {
    return std::ranges::equal(word, keyword, {}, lowered);
}

// The word that ends just before `end`.
std::string_view word_before(std::string_view source, size_t end) {
    size_t start = end;
    while (start > 0 && is_word_byte(source[start - 1])) {
        --start;
    }
    return source.substr(start, end - start);
}

}  // namespace

bool may_have_exception_block(std::string_view source) {
    for (size_t end = 1; end <= source.size(); ++end) {
        if (end < source.size() && is_word_byte(source[end])) {
            continue;
        }
        const std::string_view word = word_before(source, end);
        if (is_keyword(word, "exception")) {
            // Only on the same line: a comment on the line above could end in "raise".
            const std::string_view before = source.substr(0, end - word.size());
            if (!is_keyword(word_before(before, before.find_last_not_of(" \t") + 1), "raise")) {
                return true;
            }
        }
    }
    return false;
}

std::optional<Word> next_called_name(std::string_view source, size_t& position) {
    while ((position = source.find('(', position)) != std::string_view::npos) {
        const size_t end = source.substr(0, position++).find_last_not_of(kSpace) + 1;
        if (end >= 2 && source[end - 1] == '"') {
            const size_t start = source.rfind('"', end - 2) + 1;
            return Word{source.substr(start, end - 1 - start), true};
        }
        if (const std::string_view word = word_before(source, end); !word.empty()) {
            return Word{word, false};
        }
    }
    return std::nullopt;
}

}  // namespace braid::policy
