#include "braid/pg/unsafe/forced_costs.hpp"

#include "braid/pg/server.hpp"

namespace braid::pg {
namespace {

planner_hook_type previous_planner = nullptr;
const bool* is_forced = nullptr;
int open_scopes = 0;

PlannedStmt* plan_statement(Query* query, const char* text, int options, ParamListInfo parameters) {
    const planner_hook_type planner = previous_planner != nullptr ? previous_planner : standard_planner;
    if (!*is_forced) {
        return planner(query, text, options, parameters);
    }
    const double setup_cost = parallel_setup_cost;
    const double tuple_cost = parallel_tuple_cost;
    const int least_pages = min_parallel_table_scan_size;
    PlannedStmt* volatile statement = nullptr;
    ++open_scopes;
    PG_TRY();
    { statement = planner(query, text, options, parameters); }
    PG_FINALLY();
    {
        --open_scopes;
        parallel_setup_cost = setup_cost;
        parallel_tuple_cost = tuple_cost;
        min_parallel_table_scan_size = least_pages;
    }
    PG_END_TRY();
    return statement;
}

}  // namespace

void make_parallelism_free() {
    if (open_scopes > 0) {
        parallel_setup_cost = 0;
        parallel_tuple_cost = 0;
    }
}

void split_any_scan() {
    if (open_scopes > 0) {
        min_parallel_table_scan_size = 0;
    }
}

void install_planning_scope(const bool* force) {
    is_forced = force;
    previous_planner = std::exchange(planner_hook, plan_statement);
}

}  // namespace braid::pg
