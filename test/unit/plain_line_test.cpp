#include "braid/policy/plain_line.hpp"

#include <array>
#include <boost/test/unit_test.hpp>

using namespace braid::policy;

namespace {

const PlainLineSplitter text({.kind = RecordFormat::Kind::Text}, '\t', "\\N");
const PlainLineSplitter csv({.kind = RecordFormat::Kind::Csv}, ',', "");
const PlainLineSplitter escaped_csv({.kind = RecordFormat::Kind::Csv, .escape = '\\'}, ',', "nil");

// The three fields and the bytes taken, or "server".
std::string split(const PlainLineSplitter& splitter, std::string_view input, LineEnd line_end = LineEnd::Lf) {
    std::array<PlainLineSplitter::Field, 3> fields;
    const auto line = splitter.split(input, line_end, fields);
    if (!line) return "server";
    std::string shown;
    for (const PlainLineSplitter::Field& field : fields)
        shown += field.data() != nullptr ? "[" + std::string(field) + "]" : "NULL";
    return shown + std::to_string(line->bytes);
}

}  // namespace

BOOST_AUTO_TEST_SUITE(plain_line)

BOOST_AUTO_TEST_CASE(plain_lines_are_split) {
    BOOST_TEST(split(text, "a\t\\N\t\nnext") == "[a]NULL[]6");
    BOOST_TEST(split(text, "\"\t,\tN\r\n", LineEnd::CrLf) == "[\"][,][N]7");
    BOOST_TEST(split(csv, ",\"\",\\N\n") == "NULL[][\\N]7");
    BOOST_TEST(split(csv, "\"a,b\", c ,\"d\"\r\n", LineEnd::CrLf) == "[a,b][ c ][d]15");
    BOOST_TEST(split(escaped_csv, "nil,\"nil\",\n") == "NULL[nil][]11");
}

BOOST_AUTO_TEST_CASE(all_other_lines_are_left_to_the_server) {
    for (const char* input : {"", "\n", "a\tb\tc", "a\tb\n", "a\tb\tc\t\n", "a\\\tb\tc\n", "a\tb\tc\\\n", "a\tb\tc\r\n",
                              "a\tb\t\\Nc\n", "\\.\tb\tc\n", "a\tb\tc\\.\n"})
        BOOST_TEST(split(text, input) == "server", input);
    for (const char* input : {"a,b,\"c\nd\"\n", "a,b,\"c\"\"d\"\n", "a,b,c\"d\"\n", "a,b,\"c\"d\n", "a,\"b,c\"\n",
                              "a,b,\"\r\"\n", "a,b,\"c\",\n", "\\.,b,c\n"})
        BOOST_TEST(split(csv, input) == "server", input);
    BOOST_TEST(split(escaped_csv, "a,\"b\\\",c\n") == "server");
    BOOST_TEST(split(csv, "a,b,c\n", LineEnd::CrLf) == "server");
    BOOST_TEST(split(csv, "a,b,c\n", LineEnd::Cr) == "server");
    BOOST_TEST(split(csv, "a,b,c\n", LineEnd::Unknown) == "server");
    BOOST_TEST(split(PlainLineSplitter({}, '\t', "x\\"), "x\\\tb\tc\n") == "server");
}

BOOST_AUTO_TEST_SUITE_END()
