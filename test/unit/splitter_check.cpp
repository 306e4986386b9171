#include "splitter_check.hpp"

#include "braid/policy/record_splitter.hpp"

#include <cstdint>
#include <map>
#include <random>
#include <utility>

using namespace braid::policy;

namespace {

using Kind = RecordFormat::Kind;

struct Records {
    std::map<size_t, uint64_t> lines_at{{0, 0}};  // by the offset of each border
    LineEnd line_end = LineEnd::Unknown;
    bool stopped = false;
};

// An input that ends in its first CR has not yet shown whether an LF belongs to that.
LineEnd line_end_at(std::string_view rest) {
    if (rest[0] == '\n') return LineEnd::Lf;
    if (rest.size() == 1) return LineEnd::Unknown;
    return rest[1] == '\n' ? LineEnd::CrLf : LineEnd::Cr;
}

Records model_lines(const RecordFormat& format, std::string_view input) {
    Records records;
    uint64_t lines = 0;
    bool quoted = false;
    bool escaped = false;
    for (size_t i = 0; i < input.size() && !records.stopped; ++i) {
        const char byte = input[i];
        const bool is_marker = input.substr(i).starts_with("\\.");
        if (quoted) {
            quoted = byte != format.quote || escaped;
            escaped = quoted && byte == format.escape && !escaped;
            lines += byte == (records.line_end == LineEnd::Lf ? '\n' : '\r') ? 1 : 0;
        } else if (format.kind == Kind::Text && byte == '\\') {
            records.stopped = is_marker;
            ++i;
        } else if (byte == '\n' || byte == '\r') {
            if (records.line_end == LineEnd::Unknown) records.line_end = line_end_at(input.substr(i));
            if (byte == (records.line_end == LineEnd::Cr ? '\r' : '\n')) records.lines_at[i + 1] = ++lines;
        } else if (format.kind == Kind::Csv) {
            quoted = byte == format.quote;
            records.stopped = is_marker && format.csv_has_end_marker && records.lines_at.contains(i);
        }
    }
    return records;
}

Records model_binary(const RecordFormat& format, std::string_view input) {
    Records records;
    size_t position = 0;
    uint32_t number = 0;
    const auto read_number = [&](int bytes) {
        for (number = 0; bytes > 0 && position < input.size(); --bytes)
            number = number * 256 + static_cast<uint8_t>(input[position++]);
        return bytes == 0;
    };
    for (uint64_t line = 1; read_number(2); ++line) {
        records.stopped = number != static_cast<uint32_t>(format.columns);
        for (int field = 0; field < format.columns && !records.stopped; ++field) {
            if (!read_number(4)) return records;
            records.stopped = number > INT32_MAX && number != UINT32_MAX;
            position += number <= INT32_MAX ? number : 0;
        }
        if (records.stopped || position > input.size()) break;
        records.lines_at[position] = line;
    }
    return records;
}

// Shows the splitter up to `longest_step` more bytes at a time, and cuts now and then.
std::string compare(const RecordFormat& format, std::string_view input, const Records& model, size_t longest_step,
                    std::minstd_rand& random) {
    RecordSplitter splitter(format);
    size_t start = 0;
    uint64_t lines = 0;
    for (size_t end = 0; end < input.size();) {
        end = longest_step == 0 ? input.size() : std::min(input.size(), end + 1 + random() % longest_step);
        splitter.scan(input.substr(start, end - start));
        const auto border = model.lines_at.find(start + splitter.bytes());
        if (border == model.lines_at.end() || border->first > end) return "a border inside a record";
        if (border->second != lines + splitter.lines()) return "a wrong count of lines";
        if (std::cmp_not_equal(std::distance(model.lines_at.find(start), border), splitter.records()))
            return "a wrong count of records";
        if (random() % 2 == 0) {
            start += splitter.bytes();
            lines += splitter.lines();
            splitter.cut();
        }
    }
    if (start + splitter.bytes() != model.lines_at.rbegin()->first) return "a missed border";
    if (splitter.has_stopped() != model.stopped) return "a wrong view of the end marker";
    return splitter.line_end() == model.line_end ? "" : "a wrong line end";
}

}  // namespace

std::string check_splitter(std::string_view bytes) {
    if (bytes.size() < 3) return "";
    const auto choice = [&](size_t position) { return static_cast<uint8_t>(bytes[position]); };
    const RecordFormat format{.kind = static_cast<Kind>(choice(0) % 3),
                              .quote = (choice(1) & 1) != 0 ? '\'' : '"',
                              .escape = (choice(1) & 2) != 0 ? '\\' : '"',
                              .csv_has_end_marker = (choice(1) & 4) != 0,
                              .columns = choice(1) % 4};
    const std::string_view input = bytes.substr(3);
    const Records model = (format.kind == Kind::Binary ? model_binary : model_lines)(format, input);
    std::minstd_rand random(choice(2));
    for (const size_t longest_step : {0, 1, 2 + choice(2) % 64}) {
        const std::string fault = compare(format, input, model, longest_step, random);
        if (!fault.empty()) return fault + (longest_step == 0 ? " in one pass" : " in chunks");
    }
    return "";
}
