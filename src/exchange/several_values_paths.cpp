// A path for DISTINCT aggregates over different values. The exchange stores a row once for each value, with NULL for
// the others, which those aggregates skip. Without its duplicates, each bucket then gives a true partial result of
// plain aggregates. Any that never said DISTINCT get a copy of their own, with a number that makes it unlike any other.
#include "braid/exchange/grouping_paths.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/planner_compat.hpp"

namespace braid::exchange {
namespace {

// The planner takes equal expressions for one column. This keeps a value apart from a key or an argument like it.
Expr* set_apart(Expr* value) {
    CoalesceExpr* same = makeNode(CoalesceExpr);
    same->coalescetype = exprType(pg::as_node(value));
    same->coalescecollid = exprCollation(pg::as_node(value));
    same->args = pg::list_of({value});
    same->location = -1;
    return &same->xpr;
}

// Only an Agg can compute GROUPING(), and a user's own COALESCE of one argument would be taken for ours.
bool cannot_be_copied(Node* node) {
    return IsA(node, GroupingFunc) || (IsA(node, CoalesceExpr) && list_length(castNode(CoalesceExpr, node)->args) == 1);
}

Expr* serial_number() {
    return set_apart(&makeConst(INT8OID, -1, InvalidOid, sizeof(int64), 0, false, FLOAT8PASSBYVAL)->xpr);
}

// It is NULL, and not computed, for a row that the FILTER keeps out.
Expr* distinct_value_of(const Aggref* call) {
    Expr* value = linitial_node(TargetEntry, call->args)->expr;
    if (call->aggfilter == nullptr) {
        return set_apart(value);
    }
    CaseWhen* passing = makeNode(CaseWhen);
    passing->expr = call->aggfilter;
    passing->result = value;
    CaseExpr* filtered = makeNode(CaseExpr);
    filtered->casetype = exprType(pg::as_node(value));
    filtered->casecollid = exprCollation(pg::as_node(value));
    filtered->args = pg::list_of({passing});
    filtered->defresult = &makeNullConst(filtered->casetype, -1, filtered->casecollid)->xpr;
    return set_apart(&filtered->xpr);
}

Node* over_copies(Node* node, void* context = nullptr) {
    if (node == nullptr || !IsA(node, Aggref)) {
        return pg::mutate_children(node, over_copies, context);
    }
    auto* call = pg::make<Aggref>(*castNode(Aggref, node));
    if (call->aggdistinct != NIL) {
        call->args = pg::list_of({makeTargetEntry(distinct_value_of(call), 1, nullptr, false)});
        call->aggfilter = nullptr;
        pg::drop_distinct(call);
        return pg::as_node(call);
    }
    NullTest* is_own_copy = makeNode(NullTest);
    is_own_copy->arg = serial_number();
    is_own_copy->nulltesttype = IS_NOT_NULL;
    call->aggfilter = reinterpret_cast<Expr*>(make_and_qual(pg::as_node(is_own_copy), pg::as_node(call->aggfilter)));
    return pg::as_node(call);
}

PathTarget* over_copies(PathTarget* target) {
    PathTarget* copy = copy_pathtarget(target);
    copy->exprs = castNode(List, over_copies(pg::as_node(target->exprs)));
    return copy;
}

// The rows of the exchange: the group's columns, the distinct values, and the serial number with what the others read.
struct Copies {
    PathTarget* target = create_empty_pathtarget();
    List* clauses = NIL;
    Keys keys;
    int values = 0;

    // Nothing if an aggregate cannot be computed in this way.
    static std::optional<Copies> of(PlannerInfo* root, const PathTarget* partial) {
        Copies copies;
        copies.clauses = list_copy(pg::group_clauses(root));
        List* calls = NIL;
        for (int i = 0; i < list_length(partial->exprs); ++i) {
            if (auto* column = static_cast<Expr*>(list_nth(partial->exprs, i)); IsA(column, Aggref)) {
                calls = lappend(calls, column);
            } else {
                add_column_to_pathtarget(copies.target, column, get_pathtarget_sortgroupref(partial, i));
            }
        }
        const int first_value = list_length(copies.target->exprs);
        List* plain_calls = NIL;
        for (Aggref* call : pg::each<Aggref*>(calls)) {
            if (call->aggorder != NIL || !can_combine(call) || (call->aggdistinct != NIL && !ignores_order(call))) {
                return std::nullopt;
            }
            if (call->aggdistinct == NIL) {
                plain_calls = lappend(plain_calls, call);
            } else if (Expr* value = distinct_value_of(call); !list_member(copies.target->exprs, value)) {
                copies.add_key(root, value);
                ++copies.values;
            }
        }
        if (plain_calls != NIL) {
            copies.keys.serial_column = list_length(copies.target->exprs);
            copies.add_key(root, serial_number());
            add_new_columns_to_pathtarget(
                copies.target,
                pull_var_clause(pg::as_node(plain_calls), PVC_RECURSE_AGGREGATES | PVC_INCLUDE_PLACEHOLDERS));
        }
        copies.list_blank_columns(first_value, first_value + copies.values + (plain_calls != NIL ? 1 : 0));
        set_pathtarget_cost_width(root, copies.target);
        return copies;
    }

    void add_key(PlannerInfo* root, Expr* value) {
        SortGroupClause* clause = add_key_column(root, target, value);
        clauses = lappend(clauses, clause);
        keys.add_if_hashable(pg::as_node(value), clause);
    }

    // The columns from `end` on go with the last copy.
    void list_blank_columns(int first, int end) {
        for (int own = first; own < end; ++own) {
            List* blank = NIL;
            for (int column = first; column < list_length(target->exprs); ++column) {
                blank = std::min(column, end - 1) == own ? blank : lappend_int(blank, column);
            }
            keys.copies = lappend(keys.copies, blank);
        }
    }
};

}  // namespace

void add_several_values_path(PlannerInfo* root, Path* input, RelOptInfo* output, const GroupPathExtraData* extra) {
    List* clauses = pg::group_clauses(root);
    const List* code = pg::list_of({output->reltarget->exprs, extra->havingQual});
    if (root->numOrderedAggs < 2 || (clauses == NIL) != (root->parse->groupClause == NIL) || !enable_hashagg ||
        pg::has_node(code, cannot_be_copied) || contain_subplans(pg::as_node(code))) {
        return;
    }
    PathTarget* partial = pg::partial_target(root, output->reltarget, extra->havingQual);
    std::optional<Copies> copies = Copies::of(root, partial);
    if (!copies || copies->values < 2 || !grouping_is_hashable(copies->clauses)) {
        return;
    }
    Keys& keys = copies->keys;
    keys.ignores_duplicates = true;
    keys.drops_duplicates = are_equal_by_bytes(copies->target, copies->clauses);

    Path* stored = &create_projection_path(root, input->parent, input, copies->target)->path;
    stored->rows *= list_length(keys.copies);
    copies->target->width /= list_length(keys.copies);
    const Division division = Division::even(stored);
    Path* exchange = make_exchange_path(stored, keys, division);
    Path* rows = keys.drops_duplicates
                     ? exchange
                     : &create_agg_path(root, output, exchange, copies->target, AGG_HASHED, AGGSPLIT_SIMPLE,
                                        copies->clauses, NIL, nullptr, exchange->rows)
                            ->path;

    const double groups = pg::groups_of(root, clauses, total_rows(input));
    Path* body = pg::partial_aggregate(root, output, rows, extra->havingQual, std::min(groups, rows->rows));
    body->pathtarget = over_copies(partial);
    Path* loop = make_loop_path(output, body, exchange->total_cost, division);
    credit_inner_sorts(root, loop, input, groups, 0);
    Path* gather = make_gather_path(root, output, loop, body->rows * division.filled_buckets);
    Path* final = pg::final_aggregate(root, output, gather, over_copies(extra->havingQual), groups);
    final->pathtarget = over_copies(output->reltarget);
    add_path(output, make_totals_path(output, final));
}

}  // namespace braid::exchange
