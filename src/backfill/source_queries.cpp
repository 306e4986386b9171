// Reading a source in the order of its key. Sorting and comparing name the same operators, so the ranges of a stream
// never overlap or leave a gap, whichever operators the search path gives.

#include "braid/backfill/key_walker.hpp"
#include "braid/backfill/stream_settings.hpp"
#include "braid/pg/backfill_compat.hpp"
#include "braid/pg/nodes.hpp"

namespace braid::backfill {
namespace {

Query* analyze_select(const char* sql, ParamListInfo parameters) {
    const std::span<Oid> types = pg::make_array<Oid>(parameters != nullptr ? parameters->numParams : 0);
    for (size_t i = 0; i < types.size(); ++i) {
        types[i] = parameters->params[i].ptype;
    }
    const List* queries = pg_analyze_and_rewrite_fixedparams(linitial_node(RawStmt, pg_parse_query(sql)), sql,
                                                             types.data(), static_cast<int>(types.size()), nullptr);
    return linitial_node(Query, queries);
}

bool only_compares_as_index_does(Node* condition, std::span<const Source::KeyColumn> key) {
    const auto is_foreign = [&](Oid oid) {
        return std::ranges::none_of(key, [&](const auto& column) { return op_in_opfamily(oid, column.family); });
    };
    return !pg::has_node(condition, [&](Node* node) {
        if (IsA(node, RowCompareExpr)) {
            const List* operators = castNode(RowCompareExpr, node)->opnos;
            return std::ranges::any_of(std::span(operators->elements, operators->length), is_foreign,
                                       &ListCell::oid_value);
        }
        if (IsA(node, OpExpr)) {
            return is_foreign(castNode(OpExpr, node)->opno);
        }
        return !(IsA(node, List) || IsA(node, BoolExpr) || IsA(node, Var) || IsA(node, Param) || IsA(node, Const) ||
                 IsA(node, RelabelType) || IsA(node, CollateExpr));
    });
}

// Under row security, an operator that is not marked leakproof is no index condition, and each batch would read the
// index from its start. These are the index's own comparisons, which only a superuser can define, and which every
// insert already applies to hidden rows. So they go before the policies.
void apply_bounds_before_policies(Query* query, std::span<const Source::KeyColumn> key) {
    RangeTblEntry* table = linitial_node(RangeTblEntry, query->rtable);
    if (table->securityQuals != NIL && query->jointree->quals != nullptr &&
        only_compares_as_index_does(query->jointree->quals, key)) {
        table->securityQuals = lcons(std::exchange(query->jointree->quals, nullptr), table->securityQuals);
    }
}

}  // namespace

void check_filter(const char* filter) {
    for (const char* brackets : {"()", "[]"}) {
        if (list_length(pg_parse_query(psprintf("SELECT ARRAY%c%s%s\n%c", brackets[0],
                                                brackets[0] == '(' ? "SELECT WHERE " : "", filter, brackets[1]))) !=
            1) {
            ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("filter must be one condition"));
        }
    }
}

const char* Source::filtered_rows() const {
    return filter_ != nullptr ? psprintf("%s WHERE (%s\n)", name_, filter_) : name_;
}

const char* Source::sorted_column(const KeyColumn& column) const {
    const char* name = psprintf("%s%s", prefix_, quote_identifier(column.name));
    return column.index_collation == column.column_collation
               ? name
               : psprintf("%s COLLATE %s", name, generate_collation_name(column.index_collation));
}

// The one that holds between a key and those that lie in `direction` from it.
const char* Source::operator_for(Direction direction, bool or_equal) const {
    if ((direction == Direction::Onward) != is_descending_) {
        return operators_[or_equal ? BTLessEqualStrategyNumber : BTLessStrategyNumber];
    }
    return operators_[or_equal ? BTGreaterEqualStrategyNumber : BTGreaterStrategyNumber];
}

const char* Source::order_by(Direction direction) const {
    const bool ascends = (direction == Direction::Onward) != is_descending_;
    List* terms = NIL;
    for (const KeyColumn& column : key_) {
        terms = lappend(terms, psprintf("%s USING %s NULLS %s", sorted_column(column), operator_for(direction, false),
                                        has_nulls_first_ == ascends ? "FIRST" : "LAST"));
    }
    return pg::join(terms, ", ");
}

const char* Source::bound(const KeyRange& range, bool is_end, size_t columns) const {
    if ((is_end ? range.up_to : range.after) == NIL) {
        return "true";
    }
    List* names = NIL;
    List* values = NIL;
    for (size_t i = 0; i < columns; ++i) {
        names = lappend(names, pstrdup(sorted_column(key_[i])));
        values = lappend(values, psprintf("$%zu", (is_end ? 0 : key_.size()) + i + 1));
    }
    return psprintf("(%s) %s (%s)", pg::join(names, ", "),
                    operator_for(is_end ? Direction::Onward : Direction::Back, is_end), pg::join(values, ", "));
}

ParamListInfo Source::parameters_for(const KeyRange& range) const {
    const List* texts = list_concat_copy(range.up_to, range.after);
    const std::span<pg::Value> values = pg::make_array<pg::Value>(list_length(texts));
    return with_exact_text([&] {
        for (int i = 0; i < list_length(texts); ++i) {
            const Oid type = key_[i % key_.size()].type;
            Oid function = InvalidOid;
            Oid parameter = InvalidOid;
            getTypeInputInfo(type, &function, &parameter);
            values[i] = {type, OidInputFunctionCall(function, static_cast<char*>(list_nth(texts, i)), parameter, -1)};
        }
        return pg::make_parameters(values);
    });
}

void Source::run(const char* sql, const KeyRange& range, DestReceiver* receiver) const {
    ParamListInfo parameters = parameters_for(range);
    Query* query = analyze_select(sql, parameters);
    apply_bounds_before_policies(query, key_);
    // Any plan but a walk of the key's index would read the whole table for each batch.
    PlannedStmt* plan = pg::with_settings(
        {{"enable_sort", "off"}, {"enable_incremental_sort", "off"}, {"enable_indexscan", "on"}, {"jit", "off"}},
        [&] { return pg_plan_query(query, sql, 0, parameters); });
    QueryDesc* execution =
        CreateQueryDesc(plan, sql, GetActiveSnapshot(), InvalidSnapshot, receiver, parameters, nullptr, 0);
    ExecutorStart(execution, 0);
    pg::run_to_end(execution);
    ExecutorFinish(execution);
    ExecutorEnd(execution);
    FreeQueryDesc(execution);
}

// A B-tree scan stops only at a bound on its first column, so the walker applies that of a longer key.
Walk Source::walk(const KeyRange& range, WalkLimit limit, bool keeps_rows) const {
    Assert(range.up_to != NIL);
    const KeyWalker::Shape shape{key_.size() > 1, filter_ != nullptr, keeps_rows};
    KeyWalker walker(key_, shape, limit);
    run(psprintf("SELECT %s%s%s FROM %s WHERE %s AND %s ORDER BY %s",
                 keeps_rows ? "*" : column_list(key_columns(), prefix_),
                 shape.has_range_flag ? psprintf(", %s", bound(range, true, key_.size())) : "",
                 shape.has_filter ? psprintf(", (%s\n) IS TRUE", filter_) : "", name_, bound(range, false, key_.size()),
                 bound(range, true, 1), order_by(Direction::Onward)),
        range, walker.receiver());
    return walker.result();
}

Walk Source::count(const KeyRange& range, WalkLimit limit) const { return walk(range, limit, false); }

Walk Source::read(const KeyRange& range, WalkLimit limit) const { return walk(range, limit, true); }

EphemeralNamedRelation Source::empty_batch() const {
    KeyWalker walker(key_, {false, false, true}, {});
    run(psprintf("SELECT * FROM %s LIMIT 0", name_), {}, walker.receiver());
    return walker.result().batch;
}

KeyValue Source::last_key() const {
    KeyWalker walker(key_, {}, {.rows = 1});
    run(psprintf("SELECT %s FROM %s ORDER BY %s LIMIT 1", column_list(key_columns(), prefix_), name_,
                 order_by(Direction::Back)),
        {}, walker.receiver());
    return walker.result().limit_key;
}

int64 Source::hash_of_rows_before(KeyValue key) const {
    const KeyRange range{NIL, key};
    KeyWalker walker({}, {false, false, true}, {});
    run(psprintf(
            "SELECT pg_catalog.hashtextextended(ROW(%s*)::pg_catalog.text, 0) FROM %s WHERE %s ORDER BY %s LIMIT 2",
            prefix_, name_, bound(range, true, key_.size()), order_by(Direction::Back)),
        range, walker.receiver());
    uint64 hash = 0;
    for_each_row(walker.result().batch, [&](TupleTableSlot* row) {
        slot_getallattrs(row);
        hash = hash_combine64(hash, DatumGetUInt64(row->tts_values[0]));
    });
    tuplestore_end(rows_of(walker.result().batch));
    return static_cast<int64>(hash);
}

int64 Source::estimate_rows() const {
    const char* sql = psprintf("SELECT FROM %s", filtered_rows());
    Query* query = analyze_select(sql, nullptr);
    if (isQueryUsingTempRelation(query)) {
        ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("a backfill cannot use a temporary table"),
                errdetail("It runs in other sessions."));
    }
    return static_cast<int64>(pg_plan_query(query, sql, 0, nullptr)->planTree->plan_rows);
}

}  // namespace braid::backfill
