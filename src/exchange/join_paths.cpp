// A path for a join: the server's own hash join, run once for each bucket of its two inputs.

#include "braid/exchange/exchange_paths.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/settings.hpp"

namespace braid::exchange {
namespace {

struct JoinKeys {
    List* clauses = NIL;
    Keys outer;
    Keys inner;
};

JoinKeys find_keys(const RelOptInfo* join, const RelOptInfo* outer, const RelOptInfo* inner, JoinType type,
                   const List* conditions) {
    JoinKeys keys;
    for (RestrictInfo* condition : pg::each<RestrictInfo*>(conditions)) {
        if (!condition->can_join || !OidIsValid(condition->hashjoinoperator) ||
            (IS_OUTER_JOIN(type) && RINFO_IS_PUSHED_DOWN(condition, join->relids))) {
            continue;
        }
        const auto has_sides = [&](const RelOptInfo* left, const RelOptInfo* right) {
            return bms_is_subset(condition->left_relids, left->relids) &&
                   bms_is_subset(condition->right_relids, right->relids);
        };
        const OpExpr* equality = castNode(OpExpr, condition->clause);
        const bool outer_is_left = has_sides(outer, inner);
        std::array<Oid, 2> hashes{};
        if ((!outer_is_left && (!has_sides(inner, outer) || !OidIsValid(get_commutator(equality->opno)))) ||
            contain_subplans(pg::as_node(equality)) || !op_strict(equality->opno) ||
            !get_op_hash_functions(equality->opno, hashes.data(), &hashes[1])) {
            continue;
        }
        const int side = outer_is_left ? 0 : 1;
        condition->outer_is_left = outer_is_left;
        keys.clauses = lappend(keys.clauses, condition);
        keys.outer.add(static_cast<Node*>(list_nth(equality->args, side)), hashes[side], equality->inputcollid);
        keys.inner.add(static_cast<Node*>(list_nth(equality->args, 1 - side)), hashes[1 - side], equality->inputcollid);
    }
    keys.outer.null_matches_nothing = keys.inner.null_matches_nothing = true;
    return keys;
}

// The server's own estimate for the same inputs in one piece, which knows about duplicate keys and extra conditions.
Cost cost_of_joining(PlannerInfo* root, RelOptInfo* join, Path* outer, Path* inner, JoinType type,
                     JoinPathExtraData* extra, List* clauses, HashPath** path) {
    JoinCostWorkspace workspace;
    initial_cost_hashjoin(root, &workspace, type, clauses, outer, inner, extra, true);
    *path = create_hashjoin_path(root, join, type, &workspace, extra, outer, inner, true, extra->restrictlist, nullptr,
                                 clauses);
    // Less its temporary files, for which the exchanges have been charged.
    const Cost hashing =
        (cpu_operator_cost * list_length(clauses)) * (outer->rows + inner->rows) + cpu_tuple_cost * inner->rows;
    return (*path)->jpath.path.total_cost - workspace.total_cost + hashing;
}

// For most kinds of join the server may swap the sides, and hash the smaller.
double bytes_that_stock_hashes(const Path* outer, const Path* inner, JoinType type) {
    const bool may_swap = type != JOIN_LEFT && type != JOIN_SEMI && type != JOIN_ANTI;
    return may_swap ? std::min(total_bytes(outer), total_bytes(inner)) : total_bytes(inner);
}

}  // namespace

void add_join_paths(PlannerInfo* root, RelOptInfo* join, RelOptInfo* outer_rel, RelOptInfo* inner_rel, JoinType type,
                    JoinPathExtraData* extra) {
    Path* outer = partial_input(outer_rel);
    Path* inner = partial_input(inner_rel);
    if (outer == nullptr || inner == nullptr || !join->consider_parallel || !enable_hashjoin || IS_OTHER_REL(join) ||
        type == JOIN_UNIQUE_OUTER || type == JOIN_UNIQUE_INNER || !bms_is_empty(join->lateral_relids) ||
        outer->param_info != nullptr || inner->param_info != nullptr ||
        (!settings::force && bytes_that_stock_hashes(outer, inner, type) < kCacheBytes)) {
        return;
    }
    const JoinKeys keys = find_keys(join, outer_rel, inner_rel, type, extra->restrictlist);
    if (keys.clauses == NIL) {
        return;
    }
    const Division division = Division::of(root, outer, keys.outer, total_bytes(inner));
    HashPath* path = nullptr;
    const Cost joining = cost_of_joining(root, join, outer, inner, type, extra, keys.clauses, &path);
    const Cost misses = cost_of_cache_misses(outer->rows + inner->rows, bytes_that_stock_hashes(outer, inner, type));

    path->jpath.outerjoinpath = make_exchange_path(outer, keys.outer, division);
    path->jpath.innerjoinpath = make_exchange_path(inner, keys.inner, division);
    path->num_batches = 1;
    Path* body = &path->jpath.path;
    const double own_bytes =
        total_bytes(outer) * outer->rows / total_rows(outer) + total_bytes(inner) * inner->rows / total_rows(inner);
    const Cost reading_back =
        std::max(0.0, own_bytes - static_cast<double>(get_hash_memory_limit())) / BLCKSZ * seq_page_cost;
    const Cost filling =
        path->jpath.outerjoinpath->total_cost + path->jpath.innerjoinpath->total_cost + reading_back - misses;
    body->parallel_aware = false;
    body->rows = clamp_row_est(join->rows / division.filled_buckets);
    body->startup_cost = filling;
    body->total_cost = filling + joining * total_rows(outer) / outer->rows / division.filled_buckets;
    add_partial_path(join, make_loop_path(join, body, filling, division));
}

}  // namespace braid::exchange
