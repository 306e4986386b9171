#include "braid/exchange/exchange_paths.hpp"

#include "braid/exchange/bucket_loop.hpp"
#include "braid/exchange/totals_node.hpp"
#include "braid/pg/fallible.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/settings.hpp"

namespace braid::exchange {
namespace {

constexpr double kRowOverheadBytes = 24;

// Forming, storing and reading a row, in units of cpu_tuple_cost.
constexpr double kRowCost = 2;

// A row through a Gather takes about a fifth of what parallel_tuple_cost says. The server's figure also makes up for
// the cache misses that it does not charge to a large hash table or sort, and these plans have none.
constexpr double kGatherDiscount = 0.8;

// A row's cache misses in a table far larger than the cache, in units of cpu_tuple_cost.
constexpr double kMissCost = 4;

constexpr double kForcedDiscount = 1e-4;

double divisor_of(const Path* partial) {
    const double leader = parallel_leader_participation ? std::max(0.0, 1 - 0.3 * partial->parallel_workers) : 0;
    return partial->parallel_workers + leader;
}

// The share of the rows that have the commonest value, or NULL.
double commonest_share(PlannerInfo* root, Node* value, bool counts_null) {
    VariableStatData column;
    examine_variable(root, value, 0, &column);
    double share = 0;
    if (HeapTupleIsValid(column.statsTuple)) {
        share = counts_null ? reinterpret_cast<Form_pg_statistic>(GETSTRUCT(column.statsTuple))->stanullfrac : 0;
        AttStatsSlot common;
        if (get_attstatsslot(&common, column.statsTuple, STATISTIC_KIND_MCV, InvalidOid, ATTSTATSSLOT_NUMBERS)) {
            share = std::max<double>(share, common.nnumbers > 0 ? common.numbers[0] : 0);
            free_attstatsslot(&common);
        }
    }
    ReleaseVariableStats(column);
    return share;
}

bool is_result_of_fallible_sub_query(const PlannerInfo* root, const Node* node) {
    if (!IsA(node, Param) || reinterpret_cast<const Param*>(node)->paramkind != PARAM_EXEC) {
        return false;
    }
    for (const PlannerInfo* level = root; level != nullptr; level = level->parent_root) {
        for (const SubPlan* initplan : pg::each<const SubPlan*>(level->init_plans)) {
            if (list_member_int(initplan->setParam, reinterpret_cast<const Param*>(node)->paramid)) {
                return pg::initplan_could_raise_error(root, initplan);
            }
        }
    }
    return false;
}

// The server's path for grouping sets cannot say that it is partial, though its executor can do that.
void split_grouping_sets(Plan* plan) {
    if (!IsA(plan, Agg) || castNode(Agg, plan)->groupingSets == NIL) {
        return;
    }
    for (const TargetEntry* column : pg::each<const TargetEntry*>(plan->targetlist)) {
        if (IsA(column->expr, Aggref)) {
            castNode(Agg, plan)->aggsplit = castNode(Aggref, column->expr)->aggsplit;
        }
    }
}

// The node returns its child's rows as they are. Its own lists only let the planner resolve what refers to it.
template <typename State>
Plan* make_plan(PlannerInfo* /*root*/, RelOptInfo* /*rel*/, CustomPath* path, List* target_list, List* /*clauses*/,
                List* children) {
    CustomScan* node = State::Methods::make_plan();
    if (children != NIL) {
        outerPlan(node) = static_cast<Plan*>(linitial(children));
        innerPlan(node) = list_length(children) > 1 ? static_cast<Plan*>(lsecond(children)) : nullptr;
        split_grouping_sets(outerPlan(node));
    }
    node->scan.plan.targetlist = target_list;
    node->custom_scan_tlist = pg::copy_node(target_list);
    if (path->custom_private != NIL) {
        node->custom_exprs = pg::copy_node(static_cast<List*>(linitial(path->custom_private)));
        node->custom_private = list_copy_tail(path->custom_private, 1);
    }
    return &node->scan.plan;
}

template <typename State>
CustomPath* make_path(RelOptInfo* rel, const Path* child) {
    static constexpr CustomPathMethods kMethods{State::kName, make_plan<State>, nullptr};
    CustomPath* path = makeNode(CustomPath);
    path->path = *child;
    NodeSetTag(path, T_CustomPath);
    path->path.pathtype = T_CustomScan;
    path->path.parent = rel;
    path->path.pathkeys = NIL;
    path->path.parallel_aware = false;
    path->custom_paths = pg::list_of({child});
    path->methods = &kMethods;
    return path;
}

// The planner would put the relation's conditions on a custom scan once more.
RelOptInfo* without_conditions(const RelOptInfo* rel) {
    auto* copy = pg::make<RelOptInfo>(*rel);
    copy->baserestrictinfo = NIL;
    return copy;
}

bool is_equal_by_bytes(const Node* value, const SortGroupClause* clause) {
    constexpr std::array<Oid, 12> kTypes{BOOLOID,      INT2OID,        INT4OID, INT8OID,  OIDOID,  DATEOID,
                                         TIMESTAMPOID, TIMESTAMPTZOID, UUIDOID, BYTEAOID, TEXTOID, VARCHAROID};
    const Oid type = getBaseType(exprType(value));
    const Oid collation = exprCollation(value);
    return std::ranges::count(kTypes, type) > 0 && clause->eqop == lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr &&
           (!type_is_collatable(type) || (OidIsValid(collation) && get_collation_isdeterministic(collation)));
}

}  // namespace

void Keys::add(Node* value, Oid hash_function, Oid collation) {
    values = lappend(values, value);
    hash_functions = lappend_oid(hash_functions, hash_function);
    collations = lappend_oid(collations, collation);
}

// Any of the keys will do: rows that are equal in all of them are equal in some.
void Keys::add_if_hashable(Node* value, const SortGroupClause* clause) {
    Oid hash_function = InvalidOid;
    if (clause->hashable && !contain_subplans(value) && get_op_hash_functions(clause->eqop, &hash_function, nullptr)) {
        add(value, hash_function, exprCollation(value));
    }
}

Keys Keys::of_clauses(const List* clauses, List* target_list) {
    Keys keys;
    for (SortGroupClause* clause : pg::each<SortGroupClause*>(clauses)) {
        keys.add_if_hashable(get_sortgroupclause_expr(clause, target_list), clause);
    }
    return keys;
}

Keys Keys::of_columns(const List* clauses, const PathTarget* target) {
    Keys keys;
    for (const SortGroupClause* clause : pg::each<const SortGroupClause*>(clauses)) {
        keys.add_if_hashable(column_for(clause, target), clause);
    }
    return keys;
}

Division Division::of(PlannerInfo* root, const Path* input, const Keys& keys, double more_bytes) {
    Division division{};
    division.buckets =
        policy::bucket_count(total_bytes(input) + more_bytes, input->parallel_workers + 1, buffer_bytes());
    const double groups = estimate_num_groups(root, keys.values, total_rows(input), nullptr, nullptr);
    division.filled_buckets = std::min<double>(division.buckets, groups);
    double commonest = 1;
    for (Node* value : pg::each<Node*>(keys.values)) {
        commonest = std::min(commonest, commonest_share(root, value, !keys.null_matches_nothing));
    }
    division.busiest_share = std::max({1 / divisor_of(input), 1 / division.filled_buckets, commonest});
    return division;
}

Division Division::even(const Path* input, double more_bytes) {
    const uint32 buckets =
        policy::bucket_count(total_bytes(input) + more_bytes, input->parallel_workers + 1, buffer_bytes());
    return {buckets, static_cast<double>(buckets), 1 / divisor_of(input)};
}

Path* partial_input(const RelOptInfo* rel) {
    return rel->partial_pathlist == NIL ? nullptr : static_cast<Path*>(linitial(rel->partial_pathlist));
}

double total_rows(const Path* partial) { return clamp_row_est(partial->rows * divisor_of(partial)); }

double total_bytes(const Path* partial) {
    return total_rows(partial) * (MAXALIGN(partial->pathtarget->width) + kRowOverheadBytes);
}

// Above a Gather the planner merges equal expressions, even volatile ones. And a Gather runs the sub-queries that its
// workers need before it starts, where stock runs one only when a row first needs it.
bool is_fit_for_workers(PlannerInfo* root, const void* expressions) {
    return is_parallel_safe(root, pg::as_node(expressions)) && !contain_volatile_functions(pg::as_node(expressions)) &&
           !pg::has_node(expressions, [&](Node* node) { return is_result_of_fallible_sub_query(root, node); });
}

Cost cost_of_cache_misses(double rows, double table_bytes) {
    return kMissCost * cpu_tuple_cost * rows * std::max(0.0, 1 - kCacheBytes / 4 / table_bytes);
}

Path* make_exchange_path(Path* input, const Keys& keys, const Division& division) {
    CustomPath* path = make_path<ExchangeNode>(without_conditions(input->parent), input);
    path->custom_private =
        pg::list_of({keys.values, keys.hash_functions, keys.collations, makeBoolean(keys.null_matches_nothing),
                     makeInteger(division.buckets), makeBoolean(keys.drops_duplicates), makeInteger(keys.group_columns),
                     makeBoolean(keys.drops_duplicates || keys.ignores_duplicates), makeBoolean(keys.may_be_bypassed),
                     keys.copies, makeInteger(keys.serial_column)});
    const double pages = total_bytes(input) / divisor_of(input) / BLCKSZ;
    const Cost per_row = kRowCost * cpu_tuple_cost + list_length(keys.values) * cpu_operator_cost;
    path->path.total_cost = input->total_cost + input->rows * per_row + pages * seq_page_cost;
    path->path.startup_cost = path->path.total_cost;
    path->path.rows = clamp_row_est(total_rows(input) / division.filled_buckets);
    return &path->path;
}

Path* make_loop_path(RelOptInfo* rel, Path* body, Cost filling_cost, const Division& division) {
    Path* path = &(IsA(body, HashPath) ? make_path<HashJoinNode>(rel, body) : make_path<BucketsNode>(rel, body))->path;
    path->parallel_aware = true;
    path->parallel_safe = true;
    path->rows = clamp_row_est(body->rows * division.filled_buckets / divisor_of(body));
    path->startup_cost = body->startup_cost;
    path->total_cost = filling_cost + division.passes() * (body->total_cost - filling_cost);
    if (settings::force) {
        path->startup_cost *= kForcedDiscount;
        path->total_cost *= kForcedDiscount;
    }
    return path;
}

void add_second_plan(Path* loop, Path* body) {
    castNode(CustomPath, loop)->custom_paths = lappend(castNode(CustomPath, loop)->custom_paths, body);
}

Path* make_bypass_path(const Path* input) {
    CustomPath* path = make_path<BypassNode>(without_conditions(input->parent), input);
    path->custom_paths = NIL;
    return &path->path;
}

SortGroupClause* add_key_column(PlannerInfo* root, PathTarget* target, Expr* value) {
    Index last = 0;
    for (const TargetEntry* column : pg::each<const TargetEntry*>(root->processed_tlist)) {
        last = std::max(last, column->ressortgroupref);
    }
    for (int i = 0; i < list_length(target->exprs); ++i) {
        last = std::max(last, get_pathtarget_sortgroupref(target, i));
    }
    add_column_to_pathtarget(target, value, last + 1);
    return clause_for(exprType(pg::as_node(value)), last + 1);
}

SortGroupClause* clause_for(Oid type, Index reference) {
    SortGroupClause* clause = makeNode(SortGroupClause);
    clause->tleSortGroupRef = reference;
    get_sort_group_operators(type, false, true, false, &clause->sortop, &clause->eqop, nullptr, &clause->hashable);
    return clause;
}

bool are_equal_by_bytes(const PathTarget* target, List* clauses) {
    for (const SortGroupClause* clause : pg::each<const SortGroupClause*>(clauses)) {
        if (!is_equal_by_bytes(column_for(clause, target), clause)) {
            return false;
        }
    }
    return true;
}

Node* column_for(const SortGroupClause* clause, const PathTarget* target) {
    const std::span<const Index> references(target->sortgrouprefs, list_length(target->exprs));
    return static_cast<Node*>(list_nth(
        target->exprs, static_cast<int>(std::ranges::find(references, clause->tleSortGroupRef) - references.begin())));
}

// They become the node's custom_exprs, which it never evaluates.
void declare_parameters(Path* loop, Node* expressions) {
    castNode(CustomPath, loop)->custom_private = pg::list_of({expressions});
}

Path* make_totals_path(RelOptInfo* rel, Path* final_aggregate) {
    Path* path = &make_path<TotalsNode>(rel, final_aggregate)->path;
    path->pathtarget = rel->reltarget;
    return path;
}

Path* make_gather_path(PlannerInfo* root, RelOptInfo* rel, Path* partial, double rows) {
    Path* gather = &create_gather_path(root, rel, partial, partial->pathtarget, nullptr, &rows)->path;
    gather->total_cost -= kGatherDiscount * parallel_tuple_cost * rows;
    return gather;
}

// The relation's own partial paths already lie under Gathers, so none of them may be pushed out and freed.
void offer(PlannerInfo* root, RelOptInfo* rel, Path* partial, double rows) {
    if (rel->partial_pathlist == NIL) {
        add_partial_path(rel, partial);
    }
    add_path(rel, make_gather_path(root, rel, partial, rows));
}

}  // namespace braid::exchange
