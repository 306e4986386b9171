// Paths for UNION, INTERSECT and EXCEPT. They repeat the server's own path over the partial paths of its branches.
#include "braid/exchange/exchange_paths.hpp"
#include "braid/pg/planner_compat.hpp"
#include "braid/settings.hpp"

namespace braid::exchange {
namespace {

// What is below the steps that only reorder, collect or thin out rows.
struct Operation {
    Path* path;
    bool drops_duplicates = false;

    explicit Operation(Path* top) : path(top) {
        while (Path* below = input_of(path)) {
            drops_duplicates = drops_duplicates || IsA(path, AggPath) || IsA(path, UpperUniquePath);
            path = below;
        }
    }

    static Path* input_of(Path* step) {
        switch (nodeTag(step)) {
            case T_ProjectionPath:
                return castNode(ProjectionPath, step)->subpath;
            case T_SortPath:
                return castNode(SortPath, step)->subpath;
            case T_GatherPath:
                return castNode(GatherPath, step)->subpath;
            case T_AggPath:
                return castNode(AggPath, step)->subpath;
            case T_UpperUniquePath:
                return castNode(UpperUniquePath, step)->subpath;
            default:
                return nullptr;
        }
    }
};

Path* all_branches(PlannerInfo* root, RelOptInfo* output, const List* branches) {
    List* whole = NIL;
    List* partial = NIL;
    int workers = 0;
    for (const Path* branch : pg::each<const Path*>(branches)) {
        if (Path* shared = partial_input(branch->parent)) {
            partial = lappend(partial, shared);
            workers = std::max(workers, shared->parallel_workers);
        } else if (branch->parent->cheapest_total_path->parallel_safe && enable_parallel_append) {
            whole = lappend(whole, branch->parent->cheapest_total_path);
        } else {
            return nullptr;
        }
    }
    return workers > 0 && output->consider_parallel
               ? &create_append_path(root, output, whole, partial, NIL, nullptr, workers, enable_parallel_append, -1)
                      ->path
               : nullptr;
}

Path* union_loop(PlannerInfo* root, RelOptInfo* output, const List* branches) {
    const PathTarget* target = output->reltarget;
    List* clauses = NIL;
    for (int i = 0; i < list_length(target->exprs); ++i) {
        clauses = lappend(clauses, clause_for(exprType(static_cast<Node*>(list_nth(target->exprs, i))),
                                              get_pathtarget_sortgroupref(target, i)));
    }
    Path* input = clauses != NIL && grouping_is_hashable(clauses) ? all_branches(root, output, branches) : nullptr;
    if (input == nullptr) {
        return nullptr;
    }
    Keys keys = Keys::of_columns(clauses, target);
    keys.ignores_duplicates = true;
    keys.drops_duplicates = are_equal_by_bytes(target, clauses);
    const Division division = Division::even(input);
    Path* exchange = make_exchange_path(input, keys, division);
    Path* body = keys.drops_duplicates ? exchange
                                       : &create_agg_path(root, output, exchange, output->reltarget, AGG_HASHED,
                                                          AGGSPLIT_SIMPLE, clauses, NIL, nullptr, exchange->rows)
                                              ->path;
    return make_loop_path(output, body, exchange->total_cost, division);
}

Path* difference_loop(PlannerInfo* root, RelOptInfo* output, const SetOpPath* stock) {
    const List* branches = pg::inputs_of(stock);
    const List* clauses = pg::clauses_of(stock);
    if (list_length(branches) != 2 || clauses == NIL || !grouping_is_hashable(pg::clauses_of(stock))) {
        return nullptr;
    }
    Path* first = partial_input(static_cast<Path*>(linitial(branches))->parent);
    Path* second = partial_input(static_cast<Path*>(lsecond(branches))->parent);
    if (first == nullptr || second == nullptr) {
        return nullptr;
    }
    // The server's hashed operation cannot spill.
    constexpr double kTableOverhead = 4;
    const Division division = Division::even(first, total_bytes(second));
    if (kTableOverhead * total_bytes(first) / division.buckets > static_cast<double>(get_hash_memory_limit())) {
        return nullptr;
    }

    List* exchanges = NIL;
    Cost filling = 0;
    for (Path* input : {first, second}) {
        Keys keys;
        for (int i = 0; i < list_length(clauses); ++i) {
            keys.add_if_hashable(static_cast<Node*>(list_nth(input->pathtarget->exprs, i)),
                                 list_nth_node(SortGroupClause, clauses, i));
            llast_oid(keys.collations) = exprCollation(static_cast<Node*>(list_nth(output->reltarget->exprs, i)));
        }
        keys.ignores_duplicates = stock->cmd == SETOPCMD_EXCEPT || stock->cmd == SETOPCMD_INTERSECT;
        exchanges = lappend(exchanges, make_exchange_path(input, keys, division));
        filling += static_cast<Path*>(llast(exchanges))->total_cost;
    }
    output->consider_parallel = true;
    Path* body = pg::hashed_set_operation(root, stock, exchanges, static_cast<Path*>(linitial(exchanges))->rows,
                                          clamp_row_est(stock->path.rows / division.buckets));
    body->parallel_workers = std::max(first->parallel_workers, second->parallel_workers);
    Path* loop = make_loop_path(output, body, filling, division);
    if (stock->strategy == SETOP_HASHED && !settings::force) {
        const Cost misses =
            cost_of_cache_misses(first->rows + second->rows, stock->numGroups * total_bytes(first) / total_rows(first));
        loop->total_cost = std::max(loop->total_cost - misses, first->total_cost + second->total_cost);
        loop->startup_cost = std::min(loop->startup_cost, loop->total_cost);
    }
    return loop;
}

}  // namespace

void add_set_operation_paths(PlannerInfo* root, RelOptInfo* output) {
    auto* stock = static_cast<Path*>(linitial(output->pathlist));
    const Operation operation(stock);
    Path* loop = nullptr;
    if (!enable_hashagg || operation.path->parent != output) {
        return;
    }
    if (IsA(operation.path, SetOpPath)) {
        loop = difference_loop(root, output, castNode(SetOpPath, operation.path));
    } else if (operation.drops_duplicates && IsA(operation.path, AppendPath)) {
        loop = union_loop(root, output, castNode(AppendPath, operation.path)->subpaths);
    } else if (operation.drops_duplicates && IsA(operation.path, MergeAppendPath)) {
        loop = union_loop(root, output, castNode(MergeAppendPath, operation.path)->subpaths);
    }
    if (loop == nullptr) {
        return;
    }
    // An operation inside another gives its rows in that one's types.
    if (!equal(loop->pathtarget->exprs, stock->pathtarget->exprs)) {
        loop = &create_projection_path(root, output, loop, stock->pathtarget)->path;
    }
    if (loop->parallel_safe) {
        offer(root, output, loop, stock->rows);
    }
}

}  // namespace braid::exchange
