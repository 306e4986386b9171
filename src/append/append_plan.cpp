// Puts a BraidAppend over each parallel Append of a finished plan. By then the server has fixed up the Append's
// pruning steps, which it would not do for a custom node.

#include "braid/append/append_node.hpp"
#include "braid/append/append_paths.hpp"
#include "braid/append/subplan_shape.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/settings.hpp"

namespace braid::append {
namespace {

planner_hook_type previous_planner = nullptr;

// The positions of the children, in the order in which EXPLAIN lists them: as they are started if all are partial, and
// otherwise as the user knows them.
List* display_order(const Append* append) {
    const std::span<uint64> keys = pg::make_array<uint64>(list_length(append->appendplans));
    for (size_t i = 0; i < keys.size(); ++i) {
        keys[i] = uint64{first_relation_of(static_cast<Plan*>(list_nth(append->appendplans, i)))} << 32 | i;
    }
    if (append->first_partial_plan > 0) {
        std::ranges::sort(keys);
    }
    List* positions = NIL;
    for (const uint64 key : keys) {
        positions = lappend_int(positions, static_cast<int>(key & PG_UINT32_MAX));
    }
    return positions;
}

Plan* cover(Append* append) {
    CustomScan* node = AppendNode::Methods::make_plan();
    Plan* plan = &node->scan.plan;
    *plan = append->plan;
    NodeSetTag(plan, T_CustomScan);
    plan->targetlist = pg::copy_node(append->plan.targetlist);
    outerPlan(plan) = &append->plan;
    node->custom_private = display_order(append);
    node->custom_relids = append->apprelids;
    append->plan.parallel_aware = false;
    append->plan.initPlan = NIL;
    return plan;
}

struct Demand {
    int whole_subplans = 0;
    bool has_partial_subplans = false;
    double pages = 0;
    int workers_asked = 0;  // by a table's parallel_workers option
};

void add_demand(const PlannedStmt* statement, Plan* plan, Demand* demand) {
    while (Plan* child = driving_child(plan)) {
        plan = child;
    }
    if (AppendNode::Methods::is(plan)) {
        const Append* append = castNode(Append, outerPlan(plan));
        demand->whole_subplans += append->first_partial_plan;
        for (int i = append->first_partial_plan; i < list_length(append->appendplans); ++i) {
            add_demand(statement, static_cast<Plan*>(list_nth(append->appendplans, i)), demand);
        }
        return;
    }
    demand->has_partial_subplans = true;
    if (!is_table_scan(plan)) {
        demand->pages += plan->total_cost;
        return;
    }
    Relation table = table_open(rt_fetch(reinterpret_cast<Scan*>(plan)->scanrelid, statement->rtable)->relid, NoLock);
    const double pages = RelationGetNumberOfBlocks(table);
    // A page costs at least one unit, so the cost bounds what an index scan reads.
    demand->pages += IsA(plan, SeqScan) ? pages : std::min(pages, plan->total_cost);
    demand->workers_asked = std::max(demand->workers_asked, RelationGetParallelWorkers(table, 0));
    table_close(table, NoLock);
}

// A participant for each whole sub-plan, plus those that the partial ones would get as one table.
int workers_for(const Demand& demand) {
    int workers = demand.whole_subplans - (parallel_leader_participation ? 1 : 0);
    if (demand.has_partial_subplans) {
        RelOptInfo* table = makeNode(RelOptInfo);
        table->reloptkind = RELOPT_OTHER_MEMBER_REL;
        table->rel_parallel_workers = -1;
        const int as_one_table = compute_parallel_worker(table, demand.pages, -1, max_parallel_workers_per_gather);
        workers = demand.whole_subplans + std::max(as_one_table, demand.workers_asked);
    }
    return std::clamp(workers, 1, max_parallel_workers_per_gather);
}

void size_gather(const PlannedStmt* statement, Plan* gather, int* workers) {
    Plan* driver = outerPlan(gather);
    while (Plan* child = driving_child(driver)) {
        driver = child;
    }
    // The plan was priced for the workers that it has, so it never gets fewer.
    if (AppendNode::Methods::is(driver) && *workers < max_parallel_workers_per_gather) {
        Demand demand;
        add_demand(statement, driver, &demand);
        *workers = std::max(*workers, workers_for(demand));
    }
}

PlannedStmt* plan_statement(Query* query, const char* text, int options, ParamListInfo parameters) {
    PlannedStmt* statement =
        (previous_planner != nullptr ? previous_planner : standard_planner)(query, text, options, parameters);
    if (!settings::enable_append || !statement->parallelModeNeeded) {
        return statement;
    }
    pg::visit_plans(statement, [&](Plan** place) {
        Plan* plan = *place;
        if (IsA(plan, Append) && plan->parallel_aware) {
            *place = cover(castNode(Append, plan));
        } else if (IsA(plan, Gather) && !castNode(Gather, plan)->single_copy) {
            size_gather(statement, plan, &castNode(Gather, plan)->num_workers);
        } else if (IsA(plan, GatherMerge)) {
            size_gather(statement, plan, &castNode(GatherMerge, plan)->num_workers);
        }
    });
    return statement;
}

}  // namespace

void install_append_planner() {
    previous_planner = std::exchange(planner_hook, plan_statement);
    install_append_paths();
}

}  // namespace braid::append
