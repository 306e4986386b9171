#pragma once

#include "braid/policy/record_splitter.hpp"

#include <optional>
#include <span>
#include <string_view>

namespace braid::policy {

// Splits a line of text or CSV in which no byte stands for another. Any other line, valid or not, is left to the
// server's parser.
class PlainLineSplitter {
public:
    using Field = std::string_view;  // NULL has no data()

    struct Line {
        std::string_view text;
        size_t bytes;  // with its line end
    };

    // `format` is text, or CSV that RecordSplitter supports.
    PlainLineSplitter(const RecordFormat& format, char delimiter, std::string_view null_marker)
        : format_(format), delimiter_(delimiter), null_marker_(null_marker) {}

    // The first line of `input`, if it is whole and plain and has as many fields as `fields`, which is not empty.
    std::optional<Line> split(std::string_view input, LineEnd line_end, std::span<Field> fields) const;

private:
    // These return the bytes that the field takes, or npos if it is not plain.
    size_t read_unquoted(std::string_view rest, bool line_has_special_byte, Field* field) const;
    size_t read_quoted(std::string_view rest, Field* field) const;

    [[nodiscard]] bool is_csv() const { return format_.kind == RecordFormat::Kind::Csv; }
    [[nodiscard]] char special_byte() const { return is_csv() ? format_.quote : '\\'; }

    RecordFormat format_;
    char delimiter_;
    std::string_view null_marker_;
};

}  // namespace braid::policy
