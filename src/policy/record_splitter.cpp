#include "braid/policy/record_splitter.hpp"

#include <algorithm>

namespace braid::policy {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

// The end of the input if there is none. The search is memchr's, and so takes many bytes at a time.
size_t find_or_end(std::string_view input, char wanted, size_t from) {
    return std::min(input.find(wanted, from), input.size());
}

uint32_t big_endian(std::string_view bytes) {
    uint32_t value = 0;
    for (const char byte : bytes) {
        value = value << 8 | static_cast<uint8_t>(byte);
    }
    return value;
}

}  // namespace

bool RecordSplitter::supports(const RecordFormat& format) {
    // Beyond ASCII, a character of the options is another byte in a file of another encoding.
    const auto is_plain = [](char byte) { return byte != '\n' && byte != '\r' && static_cast<uint8_t>(byte) < 128; };
    return format.kind != RecordFormat::Kind::Csv ||
           (is_plain(format.quote) && is_plain(format.escape) && format.quote != '\\' && format.quote != '.');
}

void RecordSplitter::scan(std::string_view input) {
    if (stopped_) {
        return;
    }
    switch (format_.kind) {
        case RecordFormat::Kind::Text:
            return scan_text(input);
        case RecordFormat::Kind::Csv:
            return scan_csv(input);
        case RecordFormat::Kind::Binary:
            return scan_binary(input);
    }
}

void RecordSplitter::cut() {
    position_ -= border_;
    lines_ -= lines_at_border_;
    border_ = records_ = 0;
    lines_at_border_ = 0;
}

// Moves to `end`, over bytes among which every line end is a border. Returns false if it needs to see one byte more.
bool RecordSplitter::pass_plain_bytes(std::string_view input, size_t end) {
    const std::string_view plain = input.substr(0, end);
    if (line_end_ == LineEnd::Unknown) {
        const size_t first = plain.find_first_of("\r\n", position_);
        if (first != kNowhere && input[first] == '\r' && first + 1 == input.size()) {
            position_ = first;
            return false;
        }
        if (first != kNowhere) {
            line_end_ = input[first] == '\n' ? LineEnd::Lf : input[first + 1] == '\n' ? LineEnd::CrLf : LineEnd::Cr;
        }
    }
    for (size_t next = position_; (next = plain.find(terminator(), next)) != kNowhere;) {
        border_ = ++next;
        lines_at_border_ = ++lines_;
        ++records_;
    }
    position_ = end;
    return true;
}

// A backslash takes the next byte with it.
void RecordSplitter::scan_text(std::string_view input) {
    while (pass_plain_bytes(input, find_or_end(input, '\\', position_)) && position_ + 1 < input.size()) {
        if (input[position_ + 1] == '.') {
            stopped_ = true;
            return;
        }
        position_ += 2;
    }
}

void RecordSplitter::scan_csv(std::string_view input) {
    size_t backslash = format_.csv_has_end_marker ? find_or_end(input, '\\', position_) : input.size();
    size_t quote = find_or_end(input, format_.quote, position_);
    while (position_ < input.size()) {
        if (in_quotes_) {
            pass_quoted_bytes(input);
            continue;
        }
        backslash = backslash < position_ ? find_or_end(input, '\\', position_) : backslash;
        quote = quote < position_ ? find_or_end(input, format_.quote, position_) : quote;
        if (!pass_plain_bytes(input, std::min(quote, backslash)) || position_ == input.size()) {
            return;
        }
        if (position_ == backslash && position_ == border_) {
            stopped_ = position_ + 1 < input.size() && input[position_ + 1] == '.';
            if (stopped_ || position_ + 1 == input.size()) {
                return;
            }
        }
        in_quotes_ = position_++ == quote;
    }
}

// Moves past the closing quote, or to the end of the input.
void RecordSplitter::pass_quoted_bytes(std::string_view input) {
    const size_t start = position_;
    if (format_.escape == format_.quote) {
        // A doubled quote closes and opens again.
        position_ = find_or_end(input, format_.quote, position_);
    } else {
        for (; position_ < input.size() && (input[position_] != format_.quote || after_escape_); ++position_) {
            after_escape_ = input[position_] == format_.escape && !after_escape_;
        }
    }
    // Until it knows that lines end in LF, the server counts the CRs.
    lines_ += std::ranges::count(input.substr(start, position_ - start), line_end_ == LineEnd::Lf ? '\n' : '\r');
    if (position_ < input.size()) {
        in_quotes_ = false;
        ++position_;
    }
}

// A count of fields, then each with its length in front. The position may run ahead of the input.
void RecordSplitter::scan_binary(std::string_view input) {
    constexpr size_t kCountBytes = 2;
    constexpr size_t kLengthBytes = 4;
    constexpr int32_t kNull = -1;
    while (position_ <= input.size()) {
        if (fields_left_ == 0 && position_ > border_) {
            border_ = position_;
            lines_at_border_ = ++lines_;
            ++records_;
        }
        const size_t needed = fields_left_ == 0 ? kCountBytes : kLengthBytes;
        if (input.size() - position_ < needed) {
            return;
        }
        const auto number = static_cast<int32_t>(big_endian(input.substr(position_, needed)));
        if (fields_left_ == 0 ? number != format_.columns : number < kNull) {
            stopped_ = true;
            return;
        }
        position_ += needed + (fields_left_ == 0 ? 0 : std::max(number, 0));
        fields_left_ = fields_left_ == 0 ? number : fields_left_ - 1;
    }
}

}  // namespace braid::policy
