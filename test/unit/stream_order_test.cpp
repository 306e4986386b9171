#include "braid/policy/stream_order.hpp"

#include <algorithm>
#include <boost/test/unit_test.hpp>
#include <numeric>
#include <random>
#include <string>
#include <vector>

using namespace braid::policy;

namespace {

std::string parsed(std::string_view text) {
    OrderParser parser(text);
    std::string result;
    while (const auto step = parser.next()) {
        result +=
            "<" + std::string(step->name) + (step->rows == kAllRows ? "" : " " + std::to_string(step->rows)) + ">";
    }
    return parser.expected() == nullptr ? result : parser.expected() + (" at " + std::to_string(parser.offset()));
}

}  // namespace

BOOST_AUTO_TEST_SUITE(stream_order)

BOOST_AUTO_TEST_CASE(names_are_read_as_in_sql) {
    BOOST_TEST(parsed("a;B") == "<a><B>");
    BOOST_TEST(parsed(" t4 : 10000 ;\n s . t1:25000 ") == "<t4 10000><s . t1 25000>");
    BOOST_TEST(parsed(R"("a;b":3;"say ""hi""".é$1)") == R"(<"a;b" 3><"say ""hi""".é$1>)");
    BOOST_TEST(parsed(" ").empty());
}

BOOST_AUTO_TEST_CASE(bad_syntax_names_the_place) {
    BOOST_TEST(parsed("a;;b") == "a table name at 2");
    BOOST_TEST(parsed("a;") == "a table name at 2");
    BOOST_TEST(parsed(R"(a."")") == "a table name at 2");
    BOOST_TEST(parsed("a b") == "a semicolon at 2");
    BOOST_TEST(parsed("a:1x") == "a semicolon at 3");
    BOOST_TEST(parsed(R"(a;"b)") == "a closing quote at 4");
    for (const char* text : {"a:", "a:0", "a:-1", "a:x", "a:9223372036854775808"}) {
        BOOST_TEST(parsed(text) == "a positive number of rows at 2");
    }
}

BOOST_AUTO_TEST_CASE(only_the_bare_word_is_auto) {
    BOOST_TEST(OrderParser(" Auto ").is_auto());
    for (const char* text : {R"("auto")", "auto;a", "auto:5", "s.auto", "autos", ""}) {
        BOOST_TEST(!OrderParser(text).is_auto(), text);
    }
}

BOOST_AUTO_TEST_CASE(any_text_ends_in_steps_or_an_error_inside_it) {
    std::mt19937 random(1);
    for (int round = 0; round < 5000; ++round) {
        std::string text(random() % 12, ' ');
        std::ranges::generate(text, [&] { return "ab\";:.1 "[random() % 8]; });
        OrderParser parser(text);
        while (const auto step = parser.next()) BOOST_REQUIRE(!step->name.empty() && step->rows > 0);
        BOOST_REQUIRE(parser.expected() != nullptr ? parser.offset() <= text.size() : parser.offset() == text.size());
    }
}

BOOST_AUTO_TEST_CASE(counts_add_up_and_a_finished_stream_cannot_come_again) {
    const std::vector<Step> steps{{0, 10}, {1, kAllRows}};
    BOOST_TEST(following_step(steps, 0, 5)->until_row == 15);
    BOOST_TEST(following_step(steps, 0, kAllRows - 1)->until_row == kAllRows);
    BOOST_TEST(!following_step(steps, 1, 5).has_value());
}

BOOST_AUTO_TEST_CASE(step_ends_only_when_its_rows_have_committed) {
    const std::vector<Step> steps{{1, 100}, {0, kAllRows}};
    const auto turn = [&](StreamProgress first, StreamProgress second) {
        return current_step(steps, std::vector{first, second}).value_or(Step{-1, 0}).stream;
    };
    BOOST_TEST(turn({}, {100, 20, false}) == 1);
    BOOST_TEST(turn({}, {100, 0, false}) == 0);
    BOOST_TEST(turn({}, {40, 0, true}) == 0);
    BOOST_TEST(turn({70, 10, true}, {100, 0, false}) == 0);
    BOOST_TEST(turn({70, 0, true}, {150, 50, false}) == -1);
}

BOOST_AUTO_TEST_CASE(referenced_streams_come_first_and_then_the_smallest) {
    for (unsigned seed = 1; seed <= 200; ++seed) {
        std::mt19937 random(seed);
        const size_t count = 2 + random() % 12;
        std::vector<int> rank(count);
        std::iota(rank.begin(), rank.end(), 0);
        std::ranges::shuffle(rank, random);
        std::vector<int64_t> sizes(count);
        std::ranges::generate(sizes, [&] { return random() % 50; });
        std::vector<Reference> references;
        for (size_t i = 0; i < count; ++i) {
            const size_t child = random() % count;
            references.push_back({rank[child], rank[random() % (child + 1)]});
        }
        std::vector<Step> steps(count);
        BOOST_REQUIRE(!order_by_references(sizes, references, steps));

        std::vector<bool> is_done(count);
        const auto is_ready = [&](int stream) {
            return !is_done[stream] && std::ranges::all_of(references, [&](const Reference& reference) {
                return reference.from != stream || reference.to == stream || is_done[reference.to];
            });
        };
        for (const Step& step : steps) {
            BOOST_REQUIRE(is_ready(step.stream));
            for (const int other : rank) BOOST_REQUIRE(!is_ready(other) || sizes[other] >= sizes[step.stream]);
            is_done[step.stream] = true;
        }
    }
}

BOOST_AUTO_TEST_CASE(cycle_is_reported_by_one_of_its_own_links) {
    std::vector<Step> steps(4);
    const auto link =
        order_by_references(std::vector<int64_t>(4), std::vector<Reference>{{0, 1}, {1, 2}, {2, 3}, {3, 2}}, steps);
    BOOST_REQUIRE(link.has_value());
    BOOST_TEST(link->from + link->to == 5);
}

BOOST_AUTO_TEST_SUITE_END()
