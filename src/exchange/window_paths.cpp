// A path for window functions, in which each bucket holds whole partitions of every window.

#include "braid/exchange/exchange_paths.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/planner_compat.hpp"

namespace braid::exchange {
namespace {

// The windows of the server's own path, from the first to be computed to the last.
List* windows_of(Path* path) {
    List* windows = NIL;
    for (;;) {
        if (IsA(path, WindowAggPath)) {
            windows = lcons(path, windows);
            path = castNode(WindowAggPath, path)->subpath;
        } else if (IsA(path, SortPath) || IsA(path, IncrementalSortPath)) {
            path = reinterpret_cast<SortPath*>(path)->subpath;
        } else {
            return windows;
        }
    }
}

// The server keeps every window function out of workers, since each would see only some of a partition's rows. Here
// that does not apply, so each is judged as a plain call.
Node* as_plain_calls(Node* node, void* context) {
    if (node == nullptr || !IsA(node, WindowFunc)) {
        return pg::mutate_children(node, as_plain_calls, context);
    }
    const WindowFunc* call = castNode(WindowFunc, node);
    List* arguments = call->aggfilter != nullptr ? lappend(list_copy(call->args), call->aggfilter) : call->args;
    return pg::as_node(
        makeFuncExpr(call->winfnoid, call->wintype, arguments, InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL));
}

bool can_run_in_workers(PlannerInfo* root, const WindowAggPath* window) {
    const List* code = pg::list_of({window->path.pathtarget->exprs, window->qual, pg::run_condition_of(window),
                                    window->winclause->startOffset, window->winclause->endOffset});
    return is_fit_for_workers(root, as_plain_calls(pg::as_node(code), nullptr));
}

Node* with_second_place(Node* node, void* context) {
    if (node == nullptr || !IsA(node, WindowFunc)) {
        return pg::mutate_children(node, with_second_place, context);
    }
    return pg::as_node(makeConst(INT8OID, -1, InvalidOid, sizeof(int64), Int64GetDatum(2), false, FLOAT8PASSBYVAL));
}

// The server stops a partition at the first row that fails the run condition. Ranks look at no later row.
bool keeps_only_first_place(PlannerInfo* root, const WindowAggPath* window) {
    constexpr std::array<Oid, 3> kRanks{F_ROW_NUMBER, F_RANK_, F_DENSE_RANK_};
    List* conditions = pg::run_condition_of(window);
    bool only_ranks = conditions != NIL;
    pg::visit_nodes(pg::as_node(pg::list_of({window->path.pathtarget->exprs, conditions})), [&](Node* node) {
        only_ranks = only_ranks &&
                     (!IsA(node, WindowFunc) || std::ranges::count(kRanks, castNode(WindowFunc, node)->winfnoid) > 0);
        return only_ranks;
    });
    if (!only_ranks) {
        return false;
    }
    const Node* passes =
        eval_const_expressions(root, with_second_place(pg::as_node(make_ands_explicit(conditions)), nullptr));
    return equal(passes, makeBoolConst(false, false));
}

Path* repeat_over(PlannerInfo* root, RelOptInfo* rel, const WindowAggPath* window, Path* rows) {
    const WindowClause* clause = window->winclause;
    List* order = make_pathkeys_for_sortclauses(root, list_concat_copy(clause->partitionClause, clause->orderClause),
                                                root->processed_tlist);
    if (!pathkeys_contained_in(order, rows->pathkeys)) {
        rows = &create_sort_path(root, rel, rows, order, -1)->path;
    }
    auto* copy = pg::make<WindowAggPath>(*window);
    const Cost per_row = (window->path.total_cost - window->subpath->total_cost) / clamp_row_est(window->subpath->rows);
    copy->subpath = rows;
    copy->path.parallel_safe = true;
    copy->path.parallel_workers = rows->parallel_workers;
    copy->path.pathkeys = rows->pathkeys;
    copy->path.rows = rows->rows;
    copy->path.startup_cost = rows->startup_cost;
    copy->path.total_cost = rows->total_cost + per_row * rows->rows;
    return &copy->path;
}

}  // namespace

void add_window_paths(PlannerInfo* root, RelOptInfo* input_rel, RelOptInfo* output) {
    Path* input = partial_input(input_rel);
    const List* windows = windows_of(static_cast<Path*>(linitial(output->pathlist)));
    // Set-returning functions are added to the relation's paths afterwards, as if no partial one could be among them.
    if (input == nullptr || windows == NIL || !enable_sort || root->parse->hasTargetSRFs) {
        return;
    }
    List* common = linitial_node(WindowAggPath, windows)->winclause->partitionClause;
    for (const WindowAggPath* window : pg::each<const WindowAggPath*>(windows)) {
        if (!can_run_in_workers(root, window)) {
            return;
        }
        common = list_intersection(common, window->winclause->partitionClause);
    }
    Keys keys = Keys::of_clauses(common, root->processed_tlist);
    if (keys.values == NIL) {
        return;
    }
    if (const auto* only = linitial_node(WindowAggPath, windows);
        list_length(windows) == 1 && keeps_only_first_place(root, only)) {
        keys.group_columns =
            list_length(make_pathkeys_for_sortclauses(root, only->winclause->partitionClause, root->processed_tlist));
    }
    output->consider_parallel = true;
    const Division division = Division::of(root, input, keys);
    Path* exchange = make_exchange_path(input, keys, division);
    Path* body = exchange;
    List* run_conditions = NIL;
    for (const WindowAggPath* window : pg::each<const WindowAggPath*>(windows)) {
        body = repeat_over(root, output, window, body);
        run_conditions = list_concat(run_conditions, pg::run_condition_of(window));
    }
    Path* loop = make_loop_path(output, body, exchange->total_cost, division);
    // The planner looks for parameters in every expression of a plan but a window's run condition.
    declare_parameters(loop, with_second_place(pg::as_node(run_conditions), nullptr));
    offer(root, output, loop, total_rows(input));
}

}  // namespace braid::exchange
