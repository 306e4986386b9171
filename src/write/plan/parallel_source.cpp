// Gives the source of a write a parallel plan: a partial one, of which every writer runs a share, or else one with a
// Gather of its own.

#include "braid/write/plan/parallel_source.hpp"

#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/unsafe/parallel_labels.hpp"
#include "braid/settings.hpp"
#include "braid/write/plan/domain_checks.hpp"
#include "braid/write/plan/source_traits.hpp"

namespace braid::write {
namespace {

// What handing a row to the writers costs a leader that produces alone, in units of cpu_tuple_cost.
constexpr double kHandOverCost = 2;

create_upper_paths_hook_type previous_upper_hook = nullptr;
// Set at the very end of planning a statement, so no nested planning comes between that and reading it.
bool has_offered_partial_source = false;

// Identifies the query that is being planned for a new table, if it may have a partial plan.
ParamListInfo parameters_of_query = nullptr;

// The Gather never runs. It is there so that the planner works out which initplan results the workers need.
Path* partial_in_place_of(const Path* best, PlannerInfo* root, RelOptInfo* input, RelOptInfo* output) {
    auto* partial = static_cast<Path*>(linitial(input->partial_pathlist));
    // A partial path can be far worse than the best one, such as a whole scan in place of an index look-up.
    const Cost gain = best->total_cost + kHandOverCost * cpu_tuple_cost * best->rows - partial->total_cost;
    if (!settings::force && gain < parallel_setup_cost) {
        return nullptr;
    }
    double rows = best->rows;
    Path* gather = &create_gather_path(root, output, partial, partial->pathtarget, nullptr, &rows)->path;
    gather->total_cost = partial->total_cost + parallel_setup_cost;
    has_offered_partial_source = true;
    return gather;
}

void offer_partial_source(PlannerInfo* root, UpperRelationKind stage, RelOptInfo* input, RelOptInfo* output,
                          void* extra) {
    if (previous_upper_hook != nullptr) {
        previous_upper_hook(root, stage, input, output, extra);
    }
    if (stage != UPPERREL_FINAL || root->parent_root != nullptr || input->partial_pathlist == NIL) {
        return;
    }
    auto* best = static_cast<Path*>(linitial(output->pathlist));
    if (pg::is_planned_as_select(root) && IsA(best, ModifyTablePath)) {
        if (Path* gather = partial_in_place_of(castNode(ModifyTablePath, best)->subpath, root, input, output)) {
            castNode(ModifyTablePath, best)->subpath = gather;
            best->startup_cost = gather->startup_cost;
            best->total_cost = gather->total_cost;
            output->pathlist = pg::list_of({best});
        }
    } else if (parameters_of_query != nullptr && root->glob->boundParams == parameters_of_query &&
               !static_cast<FinalPathExtraData*>(extra)->limit_needed && root->parse->setOperations == nullptr) {
        if (Path* gather = partial_in_place_of(best, root, input, output)) {
            output->pathlist = pg::list_of({gather});
        }
    }
}

// The planner points equal expressions in a Gather's list at one column of its child. Two calls of gen_random_uuid()
// would so get one value, where the stock plan gives two.
void keep_volatile_columns_apart(Plan** place) {
    const Plan* gather = *place;
    if (!IsA(gather, Gather) && !IsA(gather, GatherMerge)) {
        return;
    }
    const List* below = outerPlan(gather)->targetlist;
    for (TargetEntry* entry : pg::each<TargetEntry*>(gather->targetlist)) {
        if (IsA(entry->expr, Var) && entry->resno <= list_length(below)) {
            Var* column = castNode(Var, entry->expr);
            Expr* in_place = list_nth_node(TargetEntry, below, entry->resno - 1)->expr;
            if (column->varattno != entry->resno &&
                equal(in_place, list_nth_node(TargetEntry, below, column->varattno - 1)->expr)) {
                column->varattno = entry->resno;
            }
        }
    }
}

// A Gather runs these before it starts. Stock runs a sub-query only when a row first needs it, which may be never.
bool sends_results_of_sub_queries(PlannedStmt* statement) {
    bool sends = false;
    pg::visit_plans(statement, [&](Plan** place) {
        sends = sends || (IsA(*place, Gather) && !bms_is_empty(castNode(Gather, *place)->initParam)) ||
                (IsA(*place, GatherMerge) && !bms_is_empty(castNode(GatherMerge, *place)->initParam));
    });
    return sends;
}

// The functions that the planner may take for PARALLEL SAFE. Nothing if some code needs the stock source. Each run
// proves them again, since they can be replaced.
std::optional<List*> proved_functions(Oid target, const StatementCode& code) {
    CodeGraph graph(target);
    Blockers blockers;
    CodeJudge judge(&graph, &blockers);
    if (judge.check(code.source, CodePlace::Source).leader_despite_labels ||
        judge.check(code.policies, CodePlace::BeforeRow).leader || blockers.force_fallback()) {
        return std::nullopt;
    }
    List* functions = graph.interpreted_functions();
    for (const Oid function : kSafeOnceWriting) {
        functions = lappend_oid(functions, function);
    }
    return functions;
}

bool has_only_plain_policies(const Query* query) {
    return !pg::has_node(query->withCheckOptions, [](Node* node) {
        return IsA(node, SubLink) ||
               (IsA(node, WithCheckOption) && castNode(WithCheckOption, node)->kind == WCO_VIEW_CHECK);
    });
}

// A row that waits for a recheck goes from the parallel source to stock's ModifyTable.
bool have_same_columns(const Plan* one, const Plan* other) {
    bool are_same = list_length(one->targetlist) == list_length(other->targetlist);
    for (int i = 0; are_same && i < list_length(one->targetlist); ++i) {
        const TargetEntry* left = list_nth_node(TargetEntry, one->targetlist, i);
        const TargetEntry* right = list_nth_node(TargetEntry, other->targetlist, i);
        are_same = exprType(pg::as_node(left->expr)) == exprType(pg::as_node(right->expr)) &&
                   left->resjunk == right->resjunk &&
                   (left->resname == nullptr || right->resname == nullptr ? left->resname == right->resname
                                                                          : strcmp(left->resname, right->resname) == 0);
    }
    return are_same;
}

List* tables_of(const PlannedStmt* statement) {
    List* tables = NIL;
    for (const RangeTblEntry* entry : pg::each<const RangeTblEntry*>(statement->rtable)) {
        if (entry->rtekind == RTE_RELATION) {
            tables = lappend_oid(tables, entry->relid);
        }
    }
    list_sort(tables, list_oid_cmp);
    list_deduplicate_oid(tables);
    return tables;
}

}  // namespace

std::optional<ParallelSource> plan_parallel_source(const pg::PlannerCall& call, const StatementCode& code,
                                                   PlannedStmt* stock) {
    Query* query = call.query;
    if (query->hasModifyingCTE || query->onConflict != nullptr || query->returningList != NIL ||
        !has_only_plain_policies(query) || (call.options & CURSOR_OPT_PARALLEL_OK) == 0 ||
        max_parallel_workers_per_gather == 0) {
        return std::nullopt;
    }
    const std::optional<List*> proved = proved_functions(rt_fetch(query->resultRelation, query->rtable)->relid, code);
    if (!proved) {
        return std::nullopt;
    }
    const bool has_risky_sub_query = sub_query_could_fail(query);
    pg::expand_target_list(query);
    List* domain_checks = take_domain_checks(query);
    has_offered_partial_source = false;
    PlannedStmt* statement = nullptr;
    pg::with_safe_labels(*proved, [&] { statement = pg::plan_as_select(call); });
    const bool is_partial = std::exchange(has_offered_partial_source, false);
    // The plan cache locks only the stock plan's tables. The two differ if a partition was attached in between.
    if (!IsA(statement->planTree, ModifyTable) || !statement->parallelModeNeeded ||
        !equal(tables_of(statement), tables_of(stock)) ||
        (has_risky_sub_query && sends_results_of_sub_queries(statement))) {
        return std::nullopt;
    }
    pg::visit_plans(statement, keep_volatile_columns_apart);
    put_back_domain_checks(statement, domain_checks, is_partial);
    statement->queryId = stock->queryId;
    // The load enters parallel mode itself, after BEFORE STATEMENT triggers and with a transaction id.
    statement->parallelModeNeeded = false;
    stock->invalItems = list_concat(stock->invalItems, statement->invalItems);
    stock->transientPlan = stock->transientPlan || statement->transientPlan;
    stock->dependsOnRole = stock->dependsOnRole || statement->dependsOnRole;
    return ParallelSource{statement, is_partial};
}

std::optional<ParallelSource> plan_parallel_query(const pg::PlannerCall& call, const CodeUses& code,
                                                  const PlannedStmt* stock, bool may_be_partial) {
    Assert(call.query->commandType == CMD_SELECT && !(may_be_partial && call.query->sortClause != NIL));
    const std::optional<List*> proved = proved_functions(InvalidOid, {code, {}, {}, {}});
    if (!proved) {
        return std::nullopt;
    }
    const bool has_risky_sub_query = !stock->parallelModeNeeded && sub_query_could_fail(call.query);
    call.query->queryId = 0;  // or statistics would count the statement as planned twice
    ParamListInfo parameters = call.parameters != nullptr ? call.parameters : makeParamList(0);
    ParamListInfo outer = std::exchange(parameters_of_query, may_be_partial ? parameters : nullptr);
    has_offered_partial_source = false;
    PlannedStmt* statement = nullptr;
    PG_TRY();
    {
        pg::with_safe_labels(*proved,
                             [&] { statement = call.planner(call.query, call.text, call.options, parameters); });
    }
    PG_FINALLY();
    { parameters_of_query = outer; }
    PG_END_TRY();
    const bool is_partial = std::exchange(has_offered_partial_source, false);

    if (!statement->parallelModeNeeded || (is_partial && !IsA(statement->planTree, Gather)) ||
        (has_risky_sub_query && sends_results_of_sub_queries(statement))) {
        return std::nullopt;
    }
    pg::visit_plans(statement, keep_volatile_columns_apart);
    statement->queryId = stock->queryId;
    return ParallelSource{statement, is_partial};
}

PlannedStmt* plan_partial_change(const pg::PlannerCall& call, const StatementCode& code, PlannedStmt* stock) {
    const std::optional<List*> proved =
        proved_functions(rt_fetch(call.query->resultRelation, call.query->rtable)->relid, code);
    const bool locks_rows =
        pg::has_node(call.query, [](Node* node) { return IsA(node, Query) && castNode(Query, node)->rowMarks != NIL; });
    if (!proved || locks_rows || parallel_plan_could_differ(call.query, stock) ||
        has_temporary_value(call.parameters)) {
        return nullptr;
    }
    const bool has_risky_sub_query = sub_query_could_fail(call.query);
    pg::PlannerCall own_call = call;
    own_call.parameters = call.parameters != nullptr ? call.parameters : makeParamList(0);
    has_offered_partial_source = false;
    PlannedStmt* statement = nullptr;
    pg::with_safe_labels(*proved, [&] { statement = pg::plan_change_in_parallel(own_call); });

    const Plan* gather = outerPlan(statement->planTree);
    const bool is_usable = std::exchange(has_offered_partial_source, false) && IsA(statement->planTree, ModifyTable) &&
                           IsA(gather, Gather) && have_same_columns(gather, outerPlan(stock->planTree)) &&
                           list_difference_oid(tables_of(statement), tables_of(stock)) == NIL &&
                           !(has_risky_sub_query && sends_results_of_sub_queries(statement));
    return is_usable ? statement : nullptr;
}

void install_parallel_source_hooks() {
    pg::install_planning_as_select();
    previous_upper_hook = std::exchange(create_upper_paths_hook, offer_partial_source);
}

}  // namespace braid::write
