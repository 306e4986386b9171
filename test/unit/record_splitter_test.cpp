#include "braid/policy/record_splitter.hpp"

#include "splitter_check.hpp"

#include <boost/test/unit_test.hpp>
#include <random>

using namespace braid::policy;
using Kind = RecordFormat::Kind;

namespace {

RecordSplitter scanned(const RecordFormat& format, std::string_view input) {
    RecordSplitter splitter(format);
    splitter.scan(input);
    return splitter;
}

std::string random_lines(std::mt19937& random) {
    const std::vector<std::string> pieces{"a", "bc,", ".", "\n", "\n", "\r", "\r\n", "\"", "\"", "'", "\\", "\\\\"};
    std::string input;
    for (unsigned count = random() % 60; count > 0; --count) input += pieces[random() % pieces.size()];
    return input;
}

std::string random_binary(std::mt19937& random, int columns) {
    std::string input;
    for (unsigned rows = random() % 8; rows > 0; --rows) {
        input += {'\0', static_cast<char>(columns)};
        for (int field = 0; field < columns; ++field) {
            const char length = static_cast<char>(random() % 12);
            input += length == 11 ? std::string(4, '\xff') : std::string(3, '\0') + length + std::string(length, '\n');
        }
    }
    if (!input.empty() && random() % 3 == 0) input[random() % input.size()] = static_cast<char>(random());
    return random() % 2 == 0 ? input + "\xff\xff" : input.substr(0, random() % (input.size() + 1));
}

}  // namespace

BOOST_AUTO_TEST_SUITE(record_splitter)

BOOST_AUTO_TEST_CASE(an_escaped_or_quoted_line_end_is_no_border) {
    BOOST_TEST(scanned({}, "a\nb\\\nc").bytes() == 2U);
    BOOST_TEST(scanned({}, "a\nb\\\\\nc").bytes() == 6U);
    BOOST_TEST(scanned({Kind::Csv}, "a\nb\"\"\"\nc").bytes() == 2U);
    BOOST_TEST(scanned({Kind::Csv, '"', '\\'}, "a\n\"\\\"\nc").bytes() == 2U);
}

BOOST_AUTO_TEST_CASE(a_quoted_lf_counts_as_a_line_only_after_the_first_record) {
    BOOST_TEST(scanned({Kind::Csv}, "\"\n\"\n").lines() == 1U);
    BOOST_TEST(scanned({Kind::Csv}, "a\n\"\n\"\n").lines() == 3U);
}

BOOST_AUTO_TEST_CASE(nothing_is_scanned_beyond_an_end_marker) {
    const std::string_view input = "a\n\\.\nb\n";
    BOOST_TEST(scanned({}, input).has_stopped());
    BOOST_TEST(scanned({}, input).bytes() == 2U);
    BOOST_TEST(scanned({.kind = Kind::Csv, .csv_has_end_marker = true}, input).bytes() == 2U);
    BOOST_TEST(scanned({Kind::Csv}, input).bytes() == input.size());
}

BOOST_AUTO_TEST_CASE(quotes_that_can_be_mistaken_are_not_supported) {
    BOOST_TEST(RecordSplitter::supports({Kind::Csv, '\'', '\\'}));
    for (const char quote : {'\n', '\r', '\\', '.', '\xfe'}) BOOST_TEST(!RecordSplitter::supports({Kind::Csv, quote}));
}

BOOST_AUTO_TEST_CASE(any_chunking_agrees_with_one_pass_and_with_the_model) {
    for (unsigned seed = 0; seed < 6000; ++seed) {
        std::mt19937 random(seed);
        const std::string choices{static_cast<char>(seed % 3), static_cast<char>(random() % 8),
                                  static_cast<char>(random())};
        const bool is_binary = static_cast<Kind>(choices[0]) == Kind::Binary;
        const std::string fault =
            check_splitter(choices + (is_binary ? random_binary(random, choices[1] % 4) : random_lines(random)));
        BOOST_TEST_REQUIRE(fault.empty(), "seed " << seed << ": " << fault);
    }
}

BOOST_AUTO_TEST_SUITE_END()
