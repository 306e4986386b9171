#include "braid/exchange/bucket_loop.hpp"
#include "braid/exchange/exchange_paths.hpp"
#include "braid/exchange/totals_node.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/unsafe/forced_costs.hpp"
#include "braid/settings.hpp"

namespace braid::exchange {
namespace {

planner_hook_type previous_planner = nullptr;
create_upper_paths_hook_type previous_upper_hook = nullptr;
set_join_pathlist_hook_type previous_join_hook = nullptr;

void free_parallelism_if_forced() {
    if (settings::force) {
        pg::make_parallelism_free();
    }
}

void add_upper_paths(PlannerInfo* root, UpperRelationKind stage, RelOptInfo* input, RelOptInfo* output, void* extra) {
    if (previous_upper_hook != nullptr) {
        previous_upper_hook(root, stage, input, output, extra);
    }
    if (settings::enable_exchange && stage == UPPERREL_SETOP && root->glob->parallelModeOK && output->pathlist != NIL) {
        free_parallelism_if_forced();
        add_set_operation_paths(root, output);
    }
    if (!settings::enable_exchange || input == nullptr || input->partial_pathlist == NIL || IS_OTHER_REL(output)) {
        return;
    }
    if (stage == UPPERREL_GROUP_AGG) {
        free_parallelism_if_forced();
        add_grouping_paths(root, input, output, static_cast<GroupPathExtraData*>(extra));
    } else if (stage == UPPERREL_WINDOW) {
        free_parallelism_if_forced();
        add_window_paths(root, input, output);
    } else if (stage == UPPERREL_DISTINCT) {
        free_parallelism_if_forced();
        add_distinct_paths(root, input, output);
    }
}

void add_paths_for_join(PlannerInfo* root, RelOptInfo* join, RelOptInfo* outer, RelOptInfo* inner, JoinType type,
                        JoinPathExtraData* extra) {
    if (previous_join_hook != nullptr) {
        previous_join_hook(root, join, outer, inner, type, extra);
    }
    // A custom node cannot carry the row identity of a partitioned table that is being changed.
    if (settings::enable_exchange && root->row_identity_vars == NIL) {
        free_parallelism_if_forced();
        add_join_paths(root, join, outer, inner, type, extra);
    }
}

// The planner has resolved what refers to a loop, so its columns can now be plain references to its body. From 18 on,
// EXPLAIN can print a window function only at the node that computes it, and a set operation's columns only through its
// input.
void refer_to_body(Plan** place) {
    if (!BucketsNode::Methods::is(*place) && !ExchangeNode::Methods::is(*place)) {
        return;
    }
    List* columns = NIL;
    for (TargetEntry* column : pg::each<TargetEntry*>(outerPlan(*place)->targetlist)) {
        columns = lappend(
            columns, makeTargetEntry(&makeVarFromTargetEntry(OUTER_VAR, column)->xpr, column->resno, nullptr, false));
    }
    castNode(CustomScan, *place)->custom_scan_tlist = columns;
}

PlannedStmt* plan_statement(Query* query, const char* text, int options, ParamListInfo parameters) {
    if (settings::force && settings::enable_exchange && query->resultRelation == 0) {
        pg::split_any_scan();
    }
    PlannedStmt* statement =
        (previous_planner != nullptr ? previous_planner : standard_planner)(query, text, options, parameters);
    if (statement->parallelModeNeeded) {
        pg::visit_plans(statement, refer_to_body);
    }
    return statement;
}

}  // namespace

void install_exchange() {
    ExchangeNode::Methods::register_methods();
    BypassNode::Methods::register_methods();
    BucketsNode::Methods::register_methods();
    HashJoinNode::Methods::register_methods();
    TotalsNode::Methods::register_methods();
    previous_planner = std::exchange(planner_hook, plan_statement);
    previous_upper_hook = std::exchange(create_upper_paths_hook, add_upper_paths);
    previous_join_hook = std::exchange(set_join_pathlist_hook, add_paths_for_join);
}

}  // namespace braid::exchange
