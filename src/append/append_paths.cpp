// The server prices an Append's whole sub-plans as if the leader ran none of them, so with one worker a parallel plan
// looks no faster than a serial one. These paths count the leader.

#include "braid/append/append_paths.hpp"

#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/unsafe/forced_costs.hpp"
#include "braid/policy/subplan_board.hpp"
#include "braid/settings.hpp"

namespace braid::append {
namespace {

set_rel_pathlist_hook_type previous_rel_hook = nullptr;
create_upper_paths_hook_type previous_upper_hook = nullptr;

Cost finishing_cost(const AppendPath* path, int participants) {
    const std::span<double> costs = pg::make_array<double>(path->first_partial_path);
    for (size_t i = 0; i < costs.size(); ++i) {
        costs[i] = static_cast<const Path*>(list_nth(path->subpaths, static_cast<int>(i)))->total_cost;
    }
    return policy::finishing_cost(costs, pg::make_array<double>(participants));
}

bool has_whole_subplans(const Path* path) {
    return IsA(path, AppendPath) && path->parallel_aware &&
           reinterpret_cast<const AppendPath*>(path)->first_partial_path > 0;
}

// The difference, because the rest of the server's cost holds.
Path* counting_the_leader(const AppendPath* stock) {
    auto* path = pg::make<AppendPath>(*stock);
    const int workers = std::clamp(stock->first_partial_path - 1, stock->path.parallel_workers,
                                   std::max(max_parallel_workers_per_gather, stock->path.parallel_workers));
    path->path.total_cost += finishing_cost(stock, workers + (parallel_leader_participation ? 1 : 0)) -
                             finishing_cost(stock, stock->path.parallel_workers);
    return &path->path;
}

int by_total_cost(const ListCell* left, const ListCell* right) {
    return compare_path_costs(static_cast<Path*>(lfirst(left)), static_cast<Path*>(lfirst(right)), TOTAL_COST);
}

// Returns whether it found a path to improve. add_partial_path() would free the paths that lose, and a Gather may
// already point to them.
bool reprice_partial_paths(RelOptInfo* rel) {
    bool found = false;
    List* paths = NIL;
    for (Path* path : pg::each<Path*>(rel->partial_pathlist)) {
        const bool improves = has_whole_subplans(path);
        paths = lappend(paths, improves ? counting_the_leader(castNode(AppendPath, path)) : path);
        found = found || improves;
    }
    if (found) {
        list_sort(paths, by_total_cost);
        rel->partial_pathlist = paths;
    }
    return found;
}

// A UNION ALL whose branches differ in type is not planned as a table, and the server then tries no whole sub-plans.
void add_union_path(PlannerInfo* root, RelOptInfo* rel) {
    auto* serial = static_cast<Path*>(linitial(rel->pathlist));
    if (!IsA(serial, AppendPath) || !enable_parallel_append || max_parallel_workers_per_gather == 0 ||
        list_length(castNode(AppendPath, serial)->subpaths) < 2 ||
        !equal(serial->pathtarget->exprs, rel->reltarget->exprs)) {
        return;
    }
    List* whole = NIL;
    List* partial = NIL;
    int workers = 1;
    for (Path* branch : pg::each<Path*>(castNode(AppendPath, serial)->subpaths)) {
        auto* shared = branch->parent->partial_pathlist != NIL
                           ? static_cast<Path*>(linitial(branch->parent->partial_pathlist))
                           : nullptr;
        if (shared != nullptr && (!branch->parallel_safe || shared->total_cost < branch->total_cost)) {
            partial = lappend(partial, shared);
            workers = std::max(workers, shared->parallel_workers);
        } else if (branch->parallel_safe) {
            whole = lappend(whole, branch);
        } else {
            return;
        }
    }
    if (whole == NIL) {
        return;  // the server has that path
    }
    AppendPath* mixed = create_append_path(root, rel, whole, partial, NIL, nullptr, workers, true, -1);
    if (settings::force) {
        pg::make_parallelism_free();
    }
    double rows = serial->rows;
    add_path(rel, &create_gather_path(root, rel, counting_the_leader(mixed), rel->reltarget, nullptr, &rows)->path);
}

void improve_scan(PlannerInfo* root, RelOptInfo* rel, Index index, RangeTblEntry* entry) {
    if (previous_rel_hook != nullptr) {
        previous_rel_hook(root, rel, index, entry);
    }
    if (settings::enable_append && entry->inh && rel->partial_pathlist != NIL) {
        reprice_partial_paths(rel);
        if (settings::force) {
            pg::make_parallelism_free();
        }
    }
}

void improve_upper(PlannerInfo* root, UpperRelationKind stage, RelOptInfo* input, RelOptInfo* output, void* extra) {
    if (previous_upper_hook != nullptr) {
        previous_upper_hook(root, stage, input, output, extra);
    }
    if (settings::enable_append && stage == UPPERREL_GROUP_AGG && input != nullptr && extra != nullptr) {
        add_path_with_leaders_subplans(root, input, output, static_cast<GroupPathExtraData*>(extra));
    }
    if (!settings::enable_append || !output->consider_parallel) {
        return;
    }
    if (stage == UPPERREL_SETOP && output->pathlist != NIL) {
        add_union_path(root, output);
    } else if (stage == UPPERREL_GROUP_AGG && !IS_OTHER_REL(output) && reprice_partial_paths(output)) {
        generate_gather_paths(root, output, true);  // partitionwise aggregates
    }
}

}  // namespace

void install_append_paths() {
    previous_rel_hook = std::exchange(set_rel_pathlist_hook, improve_scan);
    previous_upper_hook = std::exchange(create_upper_paths_hook, improve_upper);
}

}  // namespace braid::append
