#pragma once

// The input's format as the server's parser has it, and as policy/ has it.

#include "braid/pg/copy_compat.hpp"
#include "braid/policy/record_splitter.hpp"

namespace braid::write {

inline policy::RecordFormat record_format_of(const CopyFromStateData* parser) {
    using Kind = policy::RecordFormat::Kind;
    const CopyFormatOptions& options = parser->opts;
    if (options.csv_mode) {
        return {Kind::Csv, options.quote[0], options.escape[0], pg::kCsvHasEndMarker};
    }
    return {.kind = options.binary ? Kind::Binary : Kind::Text, .columns = list_length(parser->attnumlist)};
}

// In the order of policy::LineEnd.
constexpr std::array kEolTypes{EOL_UNKNOWN, EOL_NL, EOL_CR, EOL_CRNL};

inline EolType eol_type_for(policy::LineEnd line_end) { return kEolTypes[static_cast<size_t>(line_end)]; }

inline policy::LineEnd line_end_of(const CopyFromStateData* parser) {
    return static_cast<policy::LineEnd>(std::ranges::find(kEolTypes, parser->eol_type) - kEolTypes.begin());
}

}  // namespace braid::write
