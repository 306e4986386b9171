#pragma once

#include "braid/pg/server.hpp"

namespace braid::write {

// What an INSERT's query says about its rows, read before the planner scribbles on it.
struct SourceTraits {
    bool size_is_a_guess = false;
    bool may_be_split = false;  // it reads tables
    // A function that has run to its end before the first row arrives, and so before parallel mode begins.
    const Node* early_function = nullptr;

    static SourceTraits of(Query* query);
};

// Whether running one of the query's sub-queries could raise an error.
bool sub_query_could_fail(Query* query);

// Whether a parallel plan could give other rows than the stock plan, or fail where that does not.
bool parallel_plan_could_differ(Query* query, PlannedStmt* stock);

}  // namespace braid::write
