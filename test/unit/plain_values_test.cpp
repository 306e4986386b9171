#include "braid/policy/plain_values.hpp"

#include <array>
#include <bit>
#include <boost/test/unit_test.hpp>
#include <cmath>
#include <ctime>
#include <random>

using namespace braid::policy;

namespace {

constexpr int64_t year_2000 = 946'684'800;
constexpr int64_t seconds_per_day = 86'400;

template <typename... Values>
std::string printed(const char* format, Values... values) {
    std::array<char, 64> text{};
    std::snprintf(text.data(), text.size(), format, values...);
    return text.data();
}

}  // namespace

BOOST_AUTO_TEST_SUITE(plain_values)

BOOST_AUTO_TEST_CASE(integers_are_read_only_where_they_cannot_overflow) {
    for (const int64_t number : {0L, 7L, -32769L, 999'999'999'999'999'999L, -999'999'999'999'999'999L})
        BOOST_TEST((read_plain_integer(std::to_string(number)) == number));
    BOOST_TEST((read_plain_integer("-007") == -7));
    for (const char* text : {"", "-", "--1", "+1", " 1", "1 ", "1.0", "1_000", "0x1", "9223372036854775808"})
        BOOST_TEST(!read_plain_integer(text), text);
}

BOOST_AUTO_TEST_CASE(doubles_are_those_of_strtod) {
    std::mt19937_64 random(1);
    for (int i = 0; i < 5000; ++i) {
        const std::string text = printed("%.*g", 1 + i % 25, std::bit_cast<double>(random()));
        const double expected = std::strtod(text.c_str(), nullptr);
        BOOST_TEST_REQUIRE(
            (read_plain_double(text) == (std::isnormal(expected) ? std::optional(expected) : std::nullopt)), text);
    }
}

BOOST_AUTO_TEST_CASE(dates_and_timestamps_are_those_of_the_c_library) {
    std::mt19937_64 random(2);
    for (int i = 0; i < 5000; ++i) {
        const auto days = static_cast<int64_t>(random() % 3'652'059) - 730'119;  // the years 1 to 9999
        const auto seconds = days * seconds_per_day + static_cast<int64_t>(random() % seconds_per_day);
        const std::time_t moment = year_2000 + seconds;
        std::tm parts{};
        gmtime_r(&moment, &parts);
        const std::string date = printed("%04d-%02d-%02d", parts.tm_year + 1900, parts.tm_mon + 1, parts.tm_mday);
        const std::string time =
            date + printed("%c%02d:%02d:%02d", " T"[i % 2], parts.tm_hour, parts.tm_min, parts.tm_sec);
        BOOST_TEST_REQUIRE((read_plain_date(date) == days), date);
        BOOST_TEST_REQUIRE((read_plain_timestamp(time, false) == seconds * 1'000'000), time);
        BOOST_TEST_REQUIRE((read_plain_timestamp(time + ".25Z", true) == seconds * 1'000'000 + 250'000), time);
        BOOST_TEST_REQUIRE((read_plain_timestamp(time + ".000001-03:30", true) == (seconds + 12'600) * 1'000'000 + 1),
                           time);
    }
}

BOOST_AUTO_TEST_CASE(any_other_spelling_is_left_to_the_server) {
    for (const char* text : {"", " 1", "1 ", "+1", "1e", "0x10", "1,5", "nan", "inf", "1e999", "1e-320"})
        BOOST_TEST(!read_plain_double(text), text);
    for (const char* text :
         {"", "2013", "2013-1-05", "2013/01/05", "0000-01-01", "2023-02-29", "2013-00-01", "2013-01-05 BC"})
        BOOST_TEST(!read_plain_date(text), text);
    for (const std::string time :
         {"", " 10:00", " 24:00:00", " 10:60:00", " 10:00:60", " 10:00:00.", " 10:00:00.1234567", "_10:00:00"}) {
        BOOST_TEST(!read_plain_timestamp("2013-01-05" + time, false), time);
        BOOST_TEST(!read_plain_timestamp("2013-01-05" + time + "Z", true), time);
    }
    for (const std::string zone : {"", "+1", "+16", "+0100", "+01:60", " +01", "EST", "+01 BC"})
        BOOST_TEST(!read_plain_timestamp("2013-01-05 10:00:00" + zone, true), zone);
    BOOST_TEST(!read_plain_timestamp("2013-01-05 10:00:00Z", false));
}

BOOST_AUTO_TEST_SUITE_END()
