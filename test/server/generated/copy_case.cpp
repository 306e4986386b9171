// Makes up a table, options and a file for COPY from a seed.
#include "generated/copy_case.hpp"

namespace generator {
namespace {

using Choices = std::vector<std::string>;

// Each list has spellings that pg_braid reads itself, and close ones that it must leave to the server.
const Choices dates{"2024-02-29",  "0001-01-01", "9999-12-31", "1582-10-10", "2013-1-5",      "20130105",
                    " 2013-01-05", "Jan 5 2013", "03/04/2013", "infinity",   "0044-03-15 BC", "2013-01-05 10:00:00"};
const Choices moments{"2013-03-10 02:30:00",
                      "2013-01-01T10:00:00Z",
                      "1999-12-31 23:59:59.999999",
                      "2013-01-01 10:00:00.5+05:30",
                      "1883-01-01T00:00:00-15",
                      "2013-01-01 10:00:00.1234567+00",
                      "2013-01-01 24:00:00+01",
                      "2016-12-31 23:59:60Z",
                      "2013-01-01 10:00:00-0330",
                      "2013-01-01 10:00:00 EST",
                      "0001-01-01 00:00:00.000001+15:59",
                      "2013-01-01 10:00",
                      "2013-01-01T10:00:00.25",
                      "epoch"};
const Choices doubles{"0.1",
                      "-0",
                      "1e308",
                      "4.9e-324",
                      "2.2250738585072014e-308",
                      "+1.5",
                      ".5",
                      "5.",
                      "1E-5",
                      "NaN",
                      "-inf",
                      " 7 ",
                      "9007199254740993",
                      "0.1000000000000000055511151231257827"};
const std::vector<Choices> bad_values{{"x", "1.5"},
                                      {"x", "99999999999"},
                                      {"2023-02-29", "0000-01-01", "2013-13-01"},
                                      {"2013-01-01 25:00:00", "2013-01-01 10:60:00"},
                                      {"2013-01-01 10:00:00+16", "2013-04-31T10:00:00Z"},
                                      {"1e999", "1e", "1e-999", "-"}};

// The last in SJIS has a backslash for its second byte.
const std::vector<std::pair<std::string, Choices>> encodings{{"UTF8", {"é", "表", "😀"}},
                                                             {"LATIN1", {"\xe9", "\xff"}},
                                                             {"EUC_JP", {"\xc9\xbd"}},
                                                             {"SJIS", {"\x82\xa0", "\x83\x7c", "\x95\x5c"}}};

const Choices columns{"id", "k", "day", "stamp", "moment", "amount", "note"};
constexpr std::size_t note_column = 6;

// From this size on, an unforced COPY is a bulk load.
constexpr std::size_t bulk_bytes = 1 << 20;

class CopyGenerator {
public:
    CopyGenerator(std::uint64_t seed, int server_version)
        : random_(seed), version_(server_version), surroundings_(load_surroundings(random_, seed)) {}

    CopyCase generate(Connection& db) {
        choose_size();
        choose_table();
        copy_.from = static_cast<From>(below(3));
        copy_.message_bytes = std::size_t{1} << random_.between(surroundings_.forced ? 2 : 7, 16);
        if (one_in(6)) {
            write_binary(db);
        } else {
            choose_options();
            write_lines();
        }
        copy_.options = compose("({}) {}", join(options_), condition());
        return {surroundings_, setup_, copy_};
    }

private:
    unsigned below(std::size_t limit) { return random_.between(0, static_cast<int>(limit) - 1); }
    bool one_in(unsigned count) { return below(count) == 0; }
    std::string any(const Choices& choices) { return choices[below(choices.size())]; }

    bool maybe_option(unsigned odds, const std::string& option, int first_version = 15) {
        const bool chosen = one_in(odds) && version_ >= first_version;
        if (chosen) options_.push_back(option);
        return chosen;
    }

    void choose_size() {
        least_bytes_ = surroundings_.forced
                           ? random_.between(10'000, 30'000)
                           : random_.pick({bulk_bytes - 50, bulk_bytes, bulk_bytes + 70'000, 2 * bulk_bytes});
    }

    // True for about this many lines of a file, whatever its size.
    bool in_some_lines(unsigned lines) { return one_in(least_bytes_ / 100 / lines); }

    std::string condition() {
        if (one_in(8))
            return compose("WHERE hashtext(id || coalesce({}, 'unset')) % 8 <> 0",
                           surroundings_.session_value(random_));
        return one_in(5) ? "WHERE id % 3 > 0 AND k IS NOT NULL" : "";
    }

    void choose_table() {
        const bool partitioned = one_in(2);
        const std::string precision = any({"", "", "(2)", "(6)"});
        const std::string extra =
            one_in(3) ? "text DEFAULT " + surroundings_.session_value(random_)
                      : any({"text", "text DEFAULT md5('x')", "serial", "int GENERATED ALWAYS AS (id * 2) STORED"});
        copy_.target = compose("t ({})", join(columns));
        std::string create = compose(
            "CREATE TABLE t (id int NOT NULL, gone int, k int DEFAULT 2, day date, stamp timestamp{}, "
            "moment timestamptz, amount float8, note text DEFAULT 'none', extra {}) {}; ALTER TABLE t DROP gone;",
            precision, extra, partitioned ? "PARTITION BY HASH (k)" : "");
        for (int i = 0; partitioned && i < 3; ++i)
            create += compose("CREATE TABLE t{} PARTITION OF t FOR VALUES WITH (MODULUS 3, REMAINDER {});", i, i);
        if (one_in(3)) create += "CREATE INDEX ON t (day, id);";
        const bool is_new = one_in(2);
        (is_new ? copy_.before : setup_) = create;
        if (is_new && !partitioned) maybe_option(2, "FREEZE");
        copy_.before += compose("SET LOCAL datestyle = '{}';", any({"ISO, MDY", "ISO, DMY"}));
        copy_.before += compose("SET LOCAL timezone = '{}';", any({"UTC", "America/New_York"}));
    }

    void choose_options() {
        is_csv_ = !one_in(3);
        options_.push_back(is_csv_ ? "FORMAT csv" : "FORMAT text");
        delimiter_ = maybe_option(3, "DELIMITER '|'") ? "|" : is_csv_ ? "," : "\t";
        null_ = maybe_option(3, "NULL 'nil'") ? "nil" : is_csv_ ? "" : "\\N";
        if (is_csv_) {
            quote_ = maybe_option(4, "QUOTE '$'") ? "$" : "\"";
            escape_ = maybe_option(3, "ESCAPE '\\'") ? "\\" : quote_;
            maybe_option(4, "FORCE_NULL (note)");
            maybe_option(4, "FORCE_NOT_NULL (note)");
        }
        has_header_ = maybe_option(2, any({"HEADER", "HEADER match"}));
        has_default_ = maybe_option(4, "DEFAULT 'usual'", 16);
        skips_errors_ = maybe_option(3, "ON_ERROR ignore", 17);
        if (skips_errors_) {
            if (!maybe_option(4, "LOG_VERBOSITY verbose", 17)) maybe_option(4, "LOG_VERBOSITY silent", 18);
            maybe_option(3, compose("REJECT_LIMIT {}", 1 + below(20)), 18);
        }
        const auto& [encoding, letters] = encodings[one_in(2) ? 0 : below(encodings.size())];
        letters_ = letters;
        if (!maybe_option(2, compose("ENCODING '{}'", encoding))) surroundings_.client_encoding = encoding;
        line_end_ = any({"\n", "\n", "\r\n", "\r"});
    }

    std::string note() {
        const Choices awkward = is_csv_
                                    ? Choices{"\n",
                                              "\r\n",
                                              "\r",
                                              "\n\\" + std::string(escape_ == "\\" ? "\\" : "") + ".\n",
                                              "\n1,2\n",
                                              escape_ + quote_,
                                              escape_ + escape_,
                                              delimiter_}
                                    : Choices{"\\\n", "\\\r", "\\n", "\\\\", "\\\\.", "\\x41", "\"", "\\" + delimiter_};
        const bool is_quoted = is_csv_ && !one_in(3);
        std::string text;
        for (unsigned pieces = one_in(60) ? 400 : below(6); pieces > 0; --pieces)
            text += one_in(2) && (is_quoted || !is_csv_) ? any(awkward) : one_in(2) ? any(letters_) : "ab.";
        return is_quoted ? any({"", "", "mid"}) + quote_ + text + quote_ : text;
    }

    Choices fields(unsigned id) {
        Choices row{
            std::to_string(id), std::to_string(below(9)), any(dates), any(moments), any(moments), any(doubles), note()};
        if (one_in(5)) row[1 + below(note_column)] = has_default_ && one_in(2) ? "usual" : null_;
        if (skips_errors_ && in_some_lines(7)) spoil_value(row);
        return row;
    }

    void spoil_value(Choices& row) {
        const unsigned column = below(bad_values.size());
        row[column] = any(bad_values[column]);
    }

    // A fault, or something that is one on some servers or in some formats.
    std::string odd_line(unsigned id) {
        Choices row = fields(id);
        switch (below(8)) {
            case 0:
                return "\\." + any({line_end_, line_end_, "\n", "x" + line_end_});
            case 1:
                return join(row, delimiter_) + any({"\n", "\r", "\r\n"});
            case 2:
                return join(row, delimiter_) + any({delimiter_, quote_, "\\.", std::string(1, '\0') + "nul"}) +
                       line_end_;
            case 3:
                return line_end_;
            case 4:
                row[0] = null_;
                break;
            default:
                spoil_value(row);
        }
        return join(row, delimiter_) + line_end_;
    }

    // With ON_ERROR, stock blames a fault on the column of the row skipped before, so the two are kept apart.
    void write_lines() {
        const bool has_odd_lines = !skips_errors_ && one_in(2);
        if (has_header_) copy_.data = join(columns, delimiter_) + line_end_;
        for (unsigned id = 1; copy_.data.size() < least_bytes_; ++id)
            copy_.data += has_odd_lines && in_some_lines(2) ? odd_line(id) : join(fields(id), delimiter_) + line_end_;
        if (one_in(3)) copy_.data.resize(copy_.data.size() - line_end_.size());
    }

    void write_binary(Connection& db) {
        const support::ScratchDirectory directory;
        const std::string file = directory.path() / "binary";
        db.exec(compose(
            "COPY (SELECT id, nullif(id % 9, 0), date '2013-01-01' + id, timestamp 'epoch', to_timestamp(id), sqrt(id),"
            " repeat(E'\\u00e9\\n\\\\.\\n', CASE WHEN id % 50 = 0 THEN 300 ELSE id % 4 END) FROM generate_series(1, "
            "{}) id)"
            " TO '{}' (FORMAT binary)",
            least_bytes_ / 95, file));
        options_.emplace_back("FORMAT binary");
        copy_.data = support::read_file(file);
        if (one_in(4)) surroundings_.client_encoding = "LATIN1";
        if (one_in(5)) copy_.data.resize(one_in(2) ? copy_.data.size() - 2 : below(copy_.data.size()));
        if (one_in(8)) copy_.data += "more";
        if (one_in(5) && !copy_.data.empty()) copy_.data[below(copy_.data.size())] = '\xff';
    }

    Random random_;
    int version_;
    Surroundings surroundings_;
    std::size_t least_bytes_ = 0;
    std::string setup_;
    Copy copy_;
    Choices options_;
    Choices letters_;
    bool is_csv_ = false;
    bool has_header_ = false;
    bool has_default_ = false;
    bool skips_errors_ = false;
    std::string delimiter_;
    std::string null_;
    std::string quote_ = "\"";
    std::string escape_;
    std::string line_end_;
};

}  // namespace

CopyCase generate_copy(std::uint64_t seed, Connection& db) {
    return CopyGenerator(seed, db.major_version()).generate(db);
}

}  // namespace generator
