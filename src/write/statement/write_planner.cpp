// Puts a BraidInsert or BraidModify between each ModifyTable and its source. Statement triggers, permission checks and
// cached-plan locking so stay the server's.

#include "braid/write/statement/write_planner.hpp"

#include "braid/pg/nodes.hpp"
#include "braid/pg/routing.hpp"
#include "braid/settings.hpp"
#include "braid/write/pipeline/numbered_scan.hpp"
#include "braid/write/plan/parallel_source.hpp"
#include "braid/write/plan/source_traits.hpp"
#include "braid/write/plan/worker_cost.hpp"
#include "braid/write/statement/insert_node.hpp"
#include "braid/write/statement/modify_node.hpp"

namespace braid::write {
namespace {

planner_hook_type previous_planner = nullptr;

// The planner fills the columns that an INSERT or MERGE omits with NULLs, which pass through their domain's
// constraints.
void collect_omitted_columns(const Query* write, CodeUses* code) {
    Relation target = table_open(rt_fetch(write->resultRelation, write->rtable)->relid, NoLock);
    for (AttrNumber number = 1; number <= RelationGetNumberOfAttributes(target); ++number) {
        if (get_tle_by_resno(write->commandType == CMD_INSERT ? write->targetList : NIL, number) == nullptr) {
            code->add_type(TupleDescAttr(RelationGetDescr(target), number - 1)->atttypid);
        }
    }
    table_close(target, NoLock);
}

// Calls `use` on the statement's own query and on those of its CTEs that write.
template <typename Use>
void for_each_part(const Query* query, Use use) {
    use(query);
    for (const CommonTableExpr* part : pg::each<const CommonTableExpr*>(query->cteList)) {
        if (const auto* write = castNode(Query, part->ctequery); write->commandType != CMD_SELECT) {
            use(write);
        }
    }
}

// Every write of a statement answers for all of its code.
StatementCode code_of(const Query* query, const Node* early_function) {
    StatementCode code;
    for_each_part(query, [&](const Query* part) {
        Query source = *part;
        code.after_row.collect(pg::as_node(std::exchange(source.returningList, NIL)));
        for (WithCheckOption* option : pg::each<WithCheckOption*>(std::exchange(source.withCheckOptions, NIL))) {
            (option->kind == WCO_VIEW_CHECK ? code.after_row : code.policies).collect(option->qual);
        }
        if (const OnConflictExpr* conflict = std::exchange(source.onConflict, nullptr)) {
            code.changes.collect(pg::as_node(pg::list_of({conflict->onConflictSet, conflict->onConflictWhere})));
        }
        for (MergeAction* action : pg::each<MergeAction*>(std::exchange(source.mergeActionList, NIL))) {
            (pg::case_of(action) == pg::MergeCase::OnlyInSource ? code.source : code.changes)
                .collect(pg::as_node(action));
        }
        for (CommonTableExpr* cte : pg::each<CommonTableExpr*>(std::exchange(source.cteList, NIL))) {
            code.source.collect(castNode(Query, cte->ctequery)->commandType == CMD_SELECT ? pg::as_node(cte) : nullptr);
        }
        code.source.collect(pg::as_node(&source), early_function);
    });
    return code;
}

// It is the stock plan over again. Admission makes sure that nothing else in it needs the leader.
void add_numbered_statement(PlannedWrite* details, const PlannedStmt* stock, AttrNumber column) {
    PlannedWrite numbered = *details;
    numbered.source = SourceKind::Partial;
    numbered.numbered_column = column;
    numbered.code.source.sequences = NIL;
    details->parallel_statement = pg::copy_node(stock);
    put_node_under(castNode(ModifyTable, details->parallel_statement->planTree), numbered);
}

void add_parallel_statement(PlannedWrite* details, PlannedStmt* stock, const pg::PlannerCall& call) {
    if (const AttrNumber column = NumberedScan::numbered_column_of(stock, outerPlan(stock->planTree))) {
        add_numbered_statement(details, stock, column);
        return;
    }
    const std::optional<ParallelSource> parallel = plan_parallel_source(call, details->code, stock);
    if (!parallel) {
        return;
    }
    PlannedWrite parallel_details = *details;
    parallel_details.source = parallel->is_partial ? SourceKind::Partial : SourceKind::Gathered;
    if (parallel->is_partial) {
        parallel_details.init_params = castNode(Gather, outerPlan(parallel->statement->planTree))->initParam;
    }
    put_node_under(castNode(ModifyTable, parallel->statement->planTree), parallel_details);
    details->parallel_statement = parallel->statement;
}

bool is_costly(const ModifyTable* write) { return write->plan.total_cost >= parallel_setup_cost; }

bool may_be_large(const ModifyTable* write, bool is_guess) {
    return settings::force || outerPlan(write)->plan_rows >= kFewRows || is_costly(write) || is_guess;
}

bool repays_workers(const ModifyTable* write, const PlannedStmt* statement) {
    Relation target = table_open(rt_fetch(pg::target_index_of(write), statement->rtable)->relid, NoLock);
    const size_t leaves = pg::count_partitions(target);
    table_close(target, NoLock);
    return is_sure_to_repay_workers(outerPlan(write), leaves);
}

PlannedWrite details_for(const ModifyTable* write, const PlannedStmt* statement, const StatementCode& code,
                         bool is_guess, int options) {
    PlannedWrite details;
    details.code = code;
    details.caller_allows_workers = (options & CURSOR_OPT_PARALLEL_OK) != 0;
    details.known_large = settings::force || (settings::expects_bulk_loads && !is_guess) ||
                          (outerPlan(write)->plan_rows >= kKnownLargeRows && repays_workers(write, statement));
    return details;
}

// 0 unless the source is a VALUES list.
int listed_rows(const Query* insert) {
    const RangeTblEntry* last = llast_node(RangeTblEntry, insert->rtable);
    return last->rtekind == RTE_VALUES ? list_length(last->values_lists) : 0;
}

// The planner scribbles on the query. Most loads are small, so nothing but a copy comes before the estimate. A long
// VALUES list is quicker to read than to copy.
PlannedStmt* plan_insert(Query* query, const char* text, int options, ParamListInfo parameters) {
    const int listed = listed_rows(query);
    if (listed > 0 && listed < kFewRows && !settings::force) {
        return plan_as_usual(query, text, options, parameters);
    }
    StatementCode code = listed > 0 ? code_of(query, nullptr) : StatementCode{};
    Query* spare = listed > 0 ? nullptr : pg::copy_node(query);
    PlannedStmt* stock = plan_as_usual(query, text, options, parameters);

    // Another extension may have taken the statement over.
    auto* insert = reinterpret_cast<ModifyTable*>(stock->planTree);
    if (!IsA(insert, ModifyTable)) {
        return stock;
    }
    const bool size_is_in_doubt = !may_be_large(insert, false) || settings::expects_bulk_loads;
    const bool is_guess = spare != nullptr && size_is_in_doubt && size_is_a_guess(spare);
    if (!may_be_large(insert, is_guess)) {
        return stock;
    }
    code = spare != nullptr ? code_of(spare, function_run_before_first_row(spare)) : code;
    collect_omitted_columns(query, &code.source);
    PlannedWrite details = details_for(insert, stock, code, is_guess, options);
    if (spare != nullptr && query->onConflict == nullptr && (details.known_large || repays_workers(insert, stock)) &&
        SourceTraits::of(spare).may_be_split && !parallel_plan_could_differ(spare, stock)) {
        add_parallel_statement(&details, stock, {plan_as_usual, spare, text, options, parameters});
    }
    put_node_under(insert, details);
    return stock;
}

// For all other statements that write. Most change one row, so nothing but the copy comes before the estimate.
PlannedStmt* plan_changes(Query* query, const char* text, int options, ParamListInfo parameters) {
    Query* spare = pg::copy_node(query);
    PlannedStmt* stock = plan_as_usual(query, text, options, parameters);

    std::optional<StatementCode> code;
    const bool is_guess = size_is_a_guess(spare);
    for (ModifyTable* write : pg::each<ModifyTable*>(pg::writes_of(stock))) {
        if (!may_be_large(write, is_guess) ||
            (spare->jointree->quals != nullptr &&
             pg::has_node(spare->jointree->quals, [](Node* node) { return IsA(node, CurrentOfExpr); }))) {
            continue;
        }
        if (!code) {
            code = code_of(spare, nullptr);
            for_each_part(spare, [&](const Query* part) {
                if (part->commandType == CMD_INSERT || part->commandType == CMD_MERGE) {
                    collect_omitted_columns(part, &code->source);
                }
            });
        }
        PlannedWrite details = details_for(write, stock, *code, is_guess, options);
        if (!spare->hasModifyingCTE && spare->returningList == NIL && details.caller_allows_workers &&
            (settings::force || is_costly(write))) {
            details.query = spare;
        }
        put_node_under(write, details);
    }
    return stock;
}

PlannedStmt* plan_statement(Query* query, const char* text, int options, ParamListInfo parameters) {
    if (!settings::enable_write || (query->resultRelation == 0 && !query->hasModifyingCTE)) {
        return plan_as_usual(query, text, options, parameters);
    }
    if (query->commandType != CMD_INSERT || query->hasModifyingCTE) {
        return plan_changes(query, text, options, parameters);
    }
    const bool is_single_row = query->jointree->fromlist == NIL && !query->hasTargetSRFs;
    return (is_single_row ? plan_as_usual : plan_insert)(query, text, options, parameters);
}

}  // namespace

PlannedStmt* plan_as_usual(Query* query, const char* text, int options, ParamListInfo parameters) {
    return (previous_planner != nullptr ? previous_planner : standard_planner)(query, text, options, parameters);
}

void put_node_under(ModifyTable* write, const PlannedWrite& details) {
    Plan* replaced = outerPlan(write);
    const bool is_load = write->operation == CMD_INSERT && write->onConflictAction == ONCONFLICT_NONE;
    CustomScan* node = is_load ? InsertNode::Methods::make_plan() : ModifyNode::make_plan(write);
    Plan* plan = &node->scan.plan;
    pg::stand_above(plan,
                    details.source == SourceKind::Partial && IsA(replaced, Gather) ? outerPlan(replaced) : replaced);
    plan->plan_node_id = write->plan.plan_node_id;  // only nodes sent to workers need their own
    plan->startup_cost = replaced->startup_cost;
    plan->total_cost = replaced->total_cost;
    plan->plan_rows = replaced->plan_rows;
    node->custom_private = details.to_private();
    outerPlan(write) = plan;
}

void install_write_planner() {
    previous_planner = std::exchange(planner_hook, plan_statement);
    install_parallel_source_hooks();
}

}  // namespace braid::write
