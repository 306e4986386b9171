// Puts a BraidInsert between ModifyTable and its source. Statement triggers, permission checks and cached-plan
// locking so stay the server's.

#include "braid/write/statement/insert_planner.hpp"

#include "braid/pg/nodes.hpp"
#include "braid/settings.hpp"
#include "braid/write/plan/parallel_source.hpp"
#include "braid/write/plan/source_traits.hpp"
#include "braid/write/statement/insert_node.hpp"

namespace braid::write {
namespace {

planner_hook_type previous_planner = nullptr;

PlannedStmt* plan_as_usual(Query* query, const char* text, int options, ParamListInfo parameters) {
    return (previous_planner != nullptr ? previous_planner : standard_planner)(query, text, options, parameters);
}

// The planner fills omitted columns with NULLs, and those still pass through their domain's constraints.
void collect_omitted_columns(const Query* query, CodeUses* code) {
    Relation target = table_open(rt_fetch(query->resultRelation, query->rtable)->relid, NoLock);
    for (AttrNumber number = 1; number <= RelationGetNumberOfAttributes(target); ++number) {
        if (get_tle_by_resno(query->targetList, number) == nullptr) {
            code->add_type(TupleDescAttr(RelationGetDescr(target), number - 1)->atttypid);
        }
    }
    table_close(target, NoLock);
}

}  // namespace

void put_node_under_modify_table(PlannedStmt* statement, const PlannedInsert& details) {
    Plan* replaced = outerPlan(statement->planTree);
    CustomScan* node = InsertNode::Methods::make_plan();
    Plan* plan = &node->scan.plan;
    pg::stand_above(plan,
                    details.source == SourceKind::Partial && IsA(replaced, Gather) ? outerPlan(replaced) : replaced);
    plan->plan_node_id = statement->planTree->plan_node_id;  // only nodes sent to workers need their own
    plan->startup_cost = replaced->startup_cost;
    plan->total_cost = replaced->total_cost;
    plan->plan_rows = replaced->plan_rows;
    node->custom_private = details.to_private();
    outerPlan(statement->planTree) = plan;
}

namespace {

void collect_code(const Query* query, const Node* early_function, PlannedInsert* details) {
    Query source = *query;
    details->code.after_row.collect(pg::as_node(std::exchange(source.returningList, NIL)));
    for (WithCheckOption* option : pg::each<WithCheckOption*>(std::exchange(source.withCheckOptions, NIL))) {
        (option->kind == WCO_VIEW_CHECK ? details->code.after_row : details->code.policies).collect(option->qual);
    }
    details->code.source.collect(pg::as_node(&source), early_function);
}

void add_parallel_statement(PlannedInsert* details, PlannedStmt* stock, const pg::PlannerCall& call) {
    const std::optional<ParallelSource> parallel = plan_parallel_source(call, details->code, stock);
    if (!parallel) {
        return;
    }
    PlannedInsert parallel_details = *details;
    parallel_details.source = parallel->is_partial ? SourceKind::Partial : SourceKind::Gathered;
    if (parallel->is_partial) {
        parallel_details.init_params = castNode(Gather, outerPlan(parallel->statement->planTree))->initParam;
    }
    put_node_under_modify_table(parallel->statement, parallel_details);
    details->parallel_statement = parallel->statement;
}

PlannedStmt* plan_statement(Query* query, const char* text, int options, ParamListInfo parameters) {
    const bool is_single_row =
        query->commandType == CMD_INSERT && query->jointree->fromlist == NIL && !query->hasTargetSRFs;
    if (query->commandType != CMD_INSERT || is_single_row || !settings::enable_write) {
        return plan_as_usual(query, text, options, parameters);
    }

    // The planner scribbles on the query, so all reading of it comes first.
    const SourceTraits traits = SourceTraits::of(query);
    PlannedInsert details;
    details.caller_allows_workers = (options & CURSOR_OPT_PARALLEL_OK) != 0;
    collect_code(query, traits.early_function, &details);
    Query* spare = traits.may_be_split ? pg::copy_node(query) : nullptr;

    PlannedStmt* stock = plan_as_usual(query, text, options, parameters);
    if (!IsA(stock->planTree, ModifyTable)) {
        return stock;  // another extension has taken the statement over
    }
    const Plan* source = outerPlan(stock->planTree);
    const bool is_costly = stock->planTree->total_cost >= parallel_setup_cost;
    if (!settings::force && source->plan_rows < kFewRows && !is_costly && !traits.size_is_a_guess) {
        return stock;
    }
    collect_omitted_columns(query, &details.code.source);
    details.known_large = settings::force || source->plan_rows >= kKnownLargeRows ||
                          (settings::expects_bulk_loads && !traits.size_is_a_guess);
    if (spare != nullptr && (details.known_large || is_costly) && !parallel_plan_could_differ(spare, stock)) {
        add_parallel_statement(&details, stock, {plan_as_usual, spare, text, options, parameters});
    }
    put_node_under_modify_table(stock, details);
    return stock;
}

}  // namespace

void install_insert_planner() {
    previous_planner = std::exchange(planner_hook, plan_statement);
    install_parallel_source_hooks();
}

}  // namespace braid::write
