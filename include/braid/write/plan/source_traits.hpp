#pragma once

#include "braid/pg/server.hpp"

namespace braid::write {

// A source that is sure to give fewer rows keeps its plan untouched.
constexpr double kFewRows = 500;
// A write below this is not worth starting all its workers at once, or believing to be bulk before it has run.
constexpr double kKnownLargeRows = 50'000;

// What a write's query says about its rows, read before the planner scribbles on it.
struct SourceTraits {
    bool may_be_split = false;  // it reads tables
    bool is_sorted = false;     // by an ORDER BY whose effect may reach the result
    // A function that has run to its end before the first row arrives, and so before parallel mode begins.
    const Node* early_function = nullptr;

    static SourceTraits of(Query* query);
};

// As SourceTraits::early_function, without a walk of the whole query.
const Node* function_run_before_first_row(const Query* query);

// Whether the planner has no way to count the query's rows.
bool size_is_a_guess(const Query* query);

// Whether running one of the query's sub-queries could raise an error.
bool sub_query_could_fail(Query* query);

// Parameters are sent to workers as they are, and a PL/pgSQL variable can point into a temporary table.
bool has_temporary_value(ParamListInfo parameters);

// Whether a parallel plan could give other rows than the stock plan, or fail where that does not.
bool parallel_plan_could_differ(Query* query, PlannedStmt* stock);

}  // namespace braid::write
