#include "explained_insert.hpp"

#include "text.hpp"

#include <boost/test/unit_test.hpp>

using support::Connection;

ExplainedInsert::ExplainedInsert(Connection& db, const std::string& insert)
    : db_(db), plan_(db.text("EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) " + insert)) {
    BOOST_TEST_REQUIRE(contains(plan_, "BraidInsert"), "no BraidInsert in:\n" << plan_);
}

std::string ExplainedInsert::text(const std::string& key) const {
    const std::string value = db_.text(compose("SELECT {} ->> '{}'", node_expression(), key));
    BOOST_TEST_REQUIRE(!value.empty(), "no " << key << " in:\n" << plan_);
    return value;
}

std::int64_t ExplainedInsert::fewest_rows_of_a_writer() const {
    return db_.integer(compose("SELECT min(value::bigint) FROM jsonb_array_elements_text({} -> 'Rows per Writer')",
                               node_expression()));
}

std::string ExplainedInsert::node_expression() const {
    return compose(
        R"(jsonb_path_query_first($plan${}$plan$, 'strict $.** ? (@."Custom Plan Provider" == "BraidInsert")'))",
        plan_);
}
