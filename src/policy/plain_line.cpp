#include "braid/policy/plain_line.hpp"

#include <algorithm>

namespace braid::policy {
namespace {

constexpr size_t kNotFound = std::string_view::npos;

// Of all the markers with a backslash, this one is known not to escape a delimiter or end the data.
constexpr std::string_view kUsualNullMarker = "\\N";

bool has(std::string_view text, char byte) { return text.find(byte) != kNotFound; }

}  // namespace

std::optional<PlainLineSplitter::Line> PlainLineSplitter::split(std::string_view input, LineEnd line_end,
                                                                std::span<Field> fields) const {
    const size_t newline = line_end == LineEnd::Lf || line_end == LineEnd::CrLf ? input.find('\n') : kNotFound;
    if (newline == kNotFound || (line_end == LineEnd::CrLf && !input.substr(0, newline).ends_with('\r'))) {
        return std::nullopt;
    }
    const std::string_view text = input.substr(0, newline - (line_end == LineEnd::CrLf ? 1 : 0));
    if (has(text, '\r') || text.starts_with("\\.")) {
        return std::nullopt;
    }

    const bool has_special_byte = has(text, special_byte());
    std::string_view rest = text;
    for (Field& field : fields) {
        const size_t bytes = has_special_byte && is_csv() && rest.starts_with(format_.quote)
                                 ? read_quoted(rest, &field)
                                 : read_unquoted(rest, has_special_byte, &field);
        if (bytes == kNotFound || (bytes == rest.size()) != (&field == &fields.back())) {
            return std::nullopt;
        }
        rest.remove_prefix(std::min(bytes + 1, rest.size()));
    }
    return Line{text, newline + 1};
}

size_t PlainLineSplitter::read_unquoted(std::string_view rest, bool line_has_special_byte, Field* field) const {
    const std::string_view text(rest.data(), std::min(rest.find(delimiter_), rest.size()));
    const bool is_null = text == null_marker_;
    if (line_has_special_byte && has(text, special_byte()) && (is_csv() || !is_null || text != kUsualNullMarker)) {
        return kNotFound;
    }
    *field = Field(is_null ? nullptr : text.data(), is_null ? 0 : text.size());
    return text.size();
}

size_t PlainLineSplitter::read_quoted(std::string_view rest, Field* field) const {
    const size_t closing = rest.find(format_.quote, 1);
    if (closing == kNotFound || (closing + 1 < rest.size() && rest[closing + 1] != delimiter_)) {
        return kNotFound;
    }
    *field = rest.substr(1, closing - 1);
    return format_.escape != format_.quote && has(*field, format_.escape) ? kNotFound : closing + 1;
}

}  // namespace braid::policy
