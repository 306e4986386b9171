#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace braid::policy {

struct RecordFormat {
    enum class Kind : uint8_t { Text, Csv, Binary };

    Kind kind = Kind::Text;
    char quote = '"';
    char escape = '"';
    bool csv_has_end_marker = false;
    int columns = 0;
};

enum class LineEnd : uint8_t { Unknown, Lf, Cr, CrLf };

// Finds the borders between the records of COPY's input, and counts lines as the server does. It validates nothing:
// up to the first fault in the input, its borders are the parser's, and the parser reports that fault. Every byte below
// 128 must be a character of its own.
class RecordSplitter {
public:
    explicit RecordSplitter(const RecordFormat& format) : format_(format) {}

    static bool supports(const RecordFormat& format);

    // `input` starts at the last cut, and includes what was scanned before.
    void scan(std::string_view input);

    // The whole records scanned since the last cut.
    [[nodiscard]] size_t bytes() const { return border_; }
    [[nodiscard]] uint64_t lines() const { return lines_at_border_; }
    [[nodiscard]] size_t records() const { return records_; }
    void cut();

    // The record after those may end the data. Only the parser can tell, so nothing more is scanned.
    [[nodiscard]] bool has_stopped() const { return stopped_; }
    // Set by the first record.
    [[nodiscard]] LineEnd line_end() const { return line_end_; }

private:
    void scan_text(std::string_view input);
    void scan_csv(std::string_view input);
    void scan_binary(std::string_view input);
    bool pass_plain_bytes(std::string_view input, size_t end);
    void pass_quoted_bytes(std::string_view input);
    [[nodiscard]] char terminator() const { return line_end_ == LineEnd::Cr ? '\r' : '\n'; }

    RecordFormat format_;
    LineEnd line_end_ = LineEnd::Unknown;
    size_t position_ = 0;
    size_t border_ = 0;
    size_t records_ = 0;
    uint64_t lines_ = 0;
    uint64_t lines_at_border_ = 0;
    bool stopped_ = false;
    bool in_quotes_ = false;
    bool after_escape_ = false;
    int fields_left_ = 0;
};

}  // namespace braid::policy
