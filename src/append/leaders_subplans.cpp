// One child that no worker may scan makes the server scan all the others serially. This path leaves such children to
// the leader. It has its own Gather right above a partial aggregate, where the leader is sure to run it to its end.
#include "braid/append/append_paths.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/partial_aggregates.hpp"
#include "braid/pg/planner_compat.hpp"
#include "braid/pg/unsafe/forced_costs.hpp"
#include "braid/settings.hpp"

namespace braid::append {
namespace {

bool is_fit_for_workers(PlannerInfo* root, const void* expressions) {
    Node* code = pg::as_node(expressions);
    return is_parallel_safe(root, code) && !contain_volatile_functions(code) && !contain_subplans(code) &&
           !pg::has_node(code,
                         [](Node* node) { return IsA(node, Param) && castNode(Param, node)->paramkind == PARAM_EXEC; });
}

bool is_in_plain_query(const PlannerInfo* root) {
    while (root->parent_root != nullptr) {
        root = root->parent_root;
    }
    return root->glob->parallelModeOK && root->parse->resultRelation == 0;
}

Path* scan_of(Path* child) { return IsA(child, ProjectionPath) ? castNode(ProjectionPath, child)->subpath : child; }

bool workers_may_scan(PlannerInfo* root, const RelOptInfo* child) {
    const RangeTblEntry* table = IS_SIMPLE_REL(child) ? planner_rt_fetch(child->relid, root) : nullptr;
    return table != nullptr && table->rtekind == RTE_RELATION && table->relkind == RELKIND_RELATION &&
           table->tablesample == nullptr && get_rel_persistence(table->relid) != RELPERSISTENCE_TEMP;
}

// A path that stands for the child, and whose flags can be changed.
Path* with_own_flags(PlannerInfo* root, Path* scan, const Path* child) {
    Path* path = &create_projection_path(root, child->parent, scan, child->pathtarget)->path;
    path->parallel_safe = true;
    return path;
}

Path* make_append(PlannerInfo* root, RelOptInfo* input, const AppendPath* serial) {
    double pages = 0;
    for (const Path* child : pg::each<const Path*>(serial->subpaths)) {
        pages += workers_may_scan(root, child->parent) ? child->parent->pages : 0;
    }
    auto* table = pg::make<RelOptInfo>(*input);
    table->consider_parallel = true;
    const int workers = settings::force ? max_parallel_workers_per_gather
                                        : compute_parallel_worker(table, pages, -1, max_parallel_workers_per_gather);
    if (workers == 0 || pages == 0) {
        return nullptr;
    }

    List* whole = NIL;
    List* partial = NIL;
    List* leaders = NIL;
    for (Path* child : pg::each<Path*>(serial->subpaths)) {
        Path* scan = scan_of(child);
        if (!workers_may_scan(root, child->parent)) {
            leaders = lappend(leaders, with_own_flags(root, scan, child));
        } else if (scan->pathtype != T_SeqScan || child->parent->rel_parallel_workers == 0) {
            whole = lappend(whole, with_own_flags(root, scan, child));
        } else {
            scan = pg::make<Path>(*scan);
            scan->parallel_aware = true;
            scan->parallel_workers = workers;
            cost_seqscan(scan, root, scan->parent, nullptr);
            partial = lappend(partial, with_own_flags(root, scan, child));
        }
    }
    Path* append =
        &create_append_path(root, table, list_concat(whole, leaders), partial, NIL, nullptr, workers, true, -1)->path;
    for (Path* child : pg::each<Path*>(leaders)) {
        child->parallel_safe = false;  // which tells the node whose it is
    }
    return leaders != NIL ? append : nullptr;
}

}  // namespace

void add_path_with_leaders_subplans(PlannerInfo* root, RelOptInfo* input, RelOptInfo* output,
                                    const GroupPathExtraData* extra) {
    const bool has_groups = root->parse->groupClause != NIL;
    if (input->consider_parallel || input->reloptkind != RELOPT_BASEREL || input->cheapest_total_path == nullptr ||
        !IsA(input->cheapest_total_path, AppendPath) || !enable_parallel_append || !is_in_plain_query(root) ||
        (extra->flags & GROUPING_CAN_PARTIAL_AGG) == 0 || root->hasPseudoConstantQuals ||
        (has_groups &&
         ((extra->flags & GROUPING_CAN_USE_HASH) == 0 || !enable_hashagg || pg::group_clauses(root) == NIL)) ||
        planner_rt_fetch(input->relid, root)->rtekind != RTE_RELATION ||
        !is_fit_for_workers(
            root, pg::list_of({extract_actual_clauses(input->baserestrictinfo, false), input->reltarget->exprs,
                               output->reltarget->exprs, extra->havingQual}))) {
        return;
    }
    if (settings::force) {
        pg::make_parallelism_free();
    }
    Path* append = make_append(root, input, castNode(AppendPath, input->cheapest_total_path));
    if (append == nullptr) {
        return;
    }
    const double groups = pg::groups_of(root, pg::group_clauses(root), input->cheapest_total_path->rows);
    Path* partial = pg::partial_aggregate(root, output, append, extra->havingQual, std::min(groups, append->rows));
    partial->parallel_safe = true;
    double rows = partial->rows * (partial->parallel_workers + 1);
    Path* gather = &create_gather_path(root, output, partial, partial->pathtarget, nullptr, &rows)->path;
    add_path(output, pg::final_aggregate(root, output, gather, extra->havingQual, groups));
}

}  // namespace braid::append
