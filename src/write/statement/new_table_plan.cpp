#include "braid/write/statement/new_table_plan.hpp"

#include "braid/pg/nodes.hpp"
#include "braid/settings.hpp"
#include "braid/write/plan/parallel_source.hpp"
#include "braid/write/plan/source_traits.hpp"
#include "braid/write/plan/worker_cost.hpp"
#include "braid/write/statement/statement_admission.hpp"

namespace braid::write {
namespace {

int unused_node_id(PlannedStmt* statement) {
    int last = 0;
    pg::visit_plans(statement, [&](Plan** place) { last = std::max(last, (*place)->plan_node_id); });
    return last + 1;
}

// A Result that leaves out the columns which only served the plan, such as sort keys.
Plan* without_junk(Plan* source, const List* labelled, int node_id) {
    const int kept = ExecCleanTargetListLength(const_cast<List*>(labelled));
    if (kept == list_length(labelled)) {
        return source;
    }
    Plan* result = &makeNode(Result)->plan;
    pg::stand_above(result, source);
    result->targetlist = list_truncate(result->targetlist, kept);
    result->plan_node_id = node_id;
    result->parallel_safe = source->parallel_safe;
    return result;
}

PlannedStmt* with_node_on_top(const PlannedStmt* planned, bool is_partial) {
    auto* statement = pg::make<PlannedStmt>(*planned);
    const Plan* top = statement->planTree;
    const int node_id = unused_node_id(statement);
    Plan* node = &NewTableNode::Methods::make_plan()->scan.plan;
    pg::stand_above(node, without_junk(is_partial ? outerPlan(top) : statement->planTree, top->targetlist, node_id));
    for (TargetEntry* column : pg::each<TargetEntry*>(node->targetlist)) {
        column->resname = list_nth_node(TargetEntry, top->targetlist, column->resno - 1)->resname;
        column->resjunk = false;
    }
    node->plan_node_id = node_id + 1;
    node->initPlan = is_partial ? top->initPlan : NIL;
    node->total_cost = top->total_cost;
    node->plan_rows = top->plan_rows;
    statement->planTree = node;
    statement->parallelModeNeeded = false;  // the node enters that mode itself
    return statement;
}

// With fewer writers than the query would have processes, a partial plan would be the slower one.
bool writers_can_read(FutureTable table) {
    return !table.is_temporary && settings::writers() > std::max(max_parallel_workers_per_gather, 1);
}

}  // namespace

std::optional<NewTableNode::Details> plan_new_table(QueryDesc* query, const pg::PlannerCall& call, FutureTable table) {
    PlannedStmt* stock = query->plannedstmt;
    const SourceTraits traits = SourceTraits::of(call.query);
    const bool is_costly = stock->planTree->total_cost >= parallel_setup_cost;
    NewTableNode::Details details{};
    WriteRequest& request = details.request;
    const bool repays_workers = stock->parallelModeNeeded || is_sure_to_repay_workers(stock->planTree, 0);
    request.known_large = settings::force || (stock->planTree->plan_rows >= kKnownLargeRows && repays_workers);
    const bool may_be_large = stock->planTree->plan_rows >= kFewRows || is_costly || size_is_a_guess(call.query);
    if (!request.known_large && (stock->parallelModeNeeded || !may_be_large)) {
        return std::nullopt;
    }

    request.code.source.collect(pg::as_node(call.query), traits.early_function);
    check_query(stock, &request.blockers);
    if (stock->hasModifyingCTE) {
        request.blockers.add("the WITH clause", "changes data", "Create the table first, and fill it with INSERT.");
    }
    if (!table.is_ordinary_heap) {
        request.blockers.add("the new table", "is not an ordinary heap table",
                             "Create it with USING heap, and without user_catalog_table.");
    }

    std::optional<ParallelSource> parallel;
    const bool could_gain = request.known_large || (repays_workers && request.code.source.calls != NIL);
    if (could_gain && traits.may_be_split && !request.blockers.force_fallback() &&
        max_parallel_workers_per_gather > 0 && !has_temporary_value(query->params) &&
        !parallel_plan_could_differ(call.query, stock)) {
        parallel = plan_parallel_query(call, request.code.source, stock, !traits.is_sorted && writers_can_read(table));
    }
    const bool is_partial = parallel && parallel->is_partial;
    if (parallel && (is_partial || !stock->parallelModeNeeded) && has_room_for(parallel->statement)) {
        request.source = is_partial ? SourceKind::Partial : SourceKind::Gathered;
        details.init_params = is_partial ? castNode(Gather, parallel->statement->planTree)->initParam : nullptr;
        request.parallel_plan = query->plannedstmt = with_node_on_top(parallel->statement, is_partial);
    } else {
        request.source = stock->parallelModeNeeded ? SourceKind::Gathered : SourceKind::Stock;
        request.keeps_stocks_gather = stock->parallelModeNeeded;
        query->plannedstmt = with_node_on_top(stock, false);
    }
    details.has_gather = request.source != SourceKind::Stock;
    // People count on the order of a serial plan too, and with one reader it costs little to keep.
    request.keeps_order_on_disk = traits.is_sorted || request.source == SourceKind::Stock;
    return details;
}

}  // namespace braid::write
