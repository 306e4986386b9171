#pragma once

// Rough readings of a function's source text. They look inside strings and comments too, which may hold dynamic SQL:
// finding too much only costs a fallback.

#include <cstddef>
#include <optional>
#include <string_view>

namespace braid::policy {

struct Word {
    std::string_view text;
    bool quoted;
};

// Whether EXCEPTION occurs other than after RAISE.
bool may_have_exception_block(std::string_view source);

// The next name at or after `position` that a parenthesis follows. Advances `position`.
std::optional<Word> next_called_name(std::string_view source, size_t& position);

}  // namespace braid::policy
