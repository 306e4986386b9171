#include "braid/policy/function_text.hpp"

#include <boost/test/unit_test.hpp>
#include <string>

using namespace braid::policy;

namespace {

std::string called_names(std::string_view source) {
    std::string names;
    size_t position = 0;
    while (const std::optional<Word> name = next_called_name(source, position)) {
        names.append(name->quoted ? "=" : "").append(name->text).append(";");
    }
    return names;
}

}  // namespace

BOOST_AUTO_TEST_SUITE(function_text)

BOOST_AUTO_TEST_CASE(a_handler_is_told_from_a_raise) {
    BOOST_TEST(may_have_exception_block("BEGIN RETURN 1; Exception WHEN others THEN NULL; END"));
    BOOST_TEST(may_have_exception_block("-- never raise\nEXCEPTION"));
    BOOST_TEST(may_have_exception_block("exception"));
    BOOST_TEST(!may_have_exception_block("BEGIN raise  EXCEPTION 'no'; END"));
    BOOST_TEST(!may_have_exception_block("SELECT exceptions, my_exception"));
    BOOST_TEST(!may_have_exception_block(""));
}

BOOST_AUTO_TEST_CASE(names_before_parentheses_are_found) {
    BOOST_TEST(called_names("f(s.g \n(1), (2)) + \"A b\"(x) + größe()") == "f;g;=A b;größe;");
    BOOST_TEST(called_names("( ( \"").empty());
}

BOOST_AUTO_TEST_SUITE_END()
