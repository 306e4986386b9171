#pragma once

// Readers for the plainest spelling of some values, whose meaning no setting changes. They return nothing for all else,
// valid or not, and the server's own input function then decides.

#include <cstdint>
#include <optional>
#include <string_view>

namespace braid::policy {

// Digits, with an optional minus. Inline, because returning the result would take as long as finding it.
inline std::optional<int64_t> read_plain_integer(std::string_view text) {
    constexpr size_t kDigitsThatCannotOverflow = 18;
    const bool is_negative = text.starts_with('-');
    text.remove_prefix(is_negative ? 1 : 0);
    if (text.empty() || text.size() > kDigitsThatCannotOverflow) {
        return std::nullopt;
    }
    int64_t value = 0;
    for (const char byte : text) {
        if (byte < '0' || byte > '9') {
            return std::nullopt;
        }
        value = value * 10 + (byte - '0');
    }
    return is_negative ? -value : value;
}

// Digits, with an optional minus, point and exponent.
std::optional<double> read_plain_double(std::string_view text);

// YYYY-MM-DD, as days since the year 2000 began.
std::optional<int32_t> read_plain_date(std::string_view text);

// YYYY-MM-DD HH:MM:SS[.ffffff], as microseconds since the year 2000 began. With `has_zone`, Z or ±HH[:MM] must follow.
std::optional<int64_t> read_plain_timestamp(std::string_view text, bool has_zone);

}  // namespace braid::policy
