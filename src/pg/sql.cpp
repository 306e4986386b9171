#include "braid/pg/sql.hpp"

#include "braid/pg/catalog.hpp"
#include "braid/pg/nodes.hpp"

namespace braid::pg {

Value::Value(const List* texts) : Value(TEXTARRAYOID, 0, texts == NIL) {
    if (texts != NIL) {
        datum = PointerGetDatum(strlist_to_textarray(const_cast<List*>(texts)));
    }
}

ParamListInfo make_parameters(std::span<const Value> values) {
    ParamListInfo parameters = makeParamList(static_cast<int>(values.size()));
    for (size_t i = 0; i < values.size(); ++i) {
        parameters->params[i] = {values[i].datum, values[i].is_null, PARAM_FLAG_CONST, values[i].type};
    }
    return parameters;
}

std::optional<Datum> Row::datum(const char* column) const {
    const int number = SPI_fnumber(columns, column);
    if (number <= 0 && may_lack_columns) {
        return std::nullopt;
    }
    if (number <= 0) {
        elog(ERROR, "the result has no column \"%s\"", column);
    }
    return column_of(tuple, columns, static_cast<AttrNumber>(number));
}

int64 Row::bigint(const char* column) const {
    const std::optional<Datum> value = datum(column);
    return value ? DatumGetInt64(*value) : 0;
}

double Row::real(const char* column) const {
    const std::optional<Datum> value = datum(column);
    return value ? DatumGetFloat8(*value) : 0;
}

const char* Row::string(const char* column) const {
    const std::optional<Datum> value = datum(column);
    return value ? TextDatumGetCString(*value) : nullptr;
}

std::span<Datum> Row::array(const char* column) const {
    const std::optional<Datum> value = datum(column);
    if (!value) {
        return {};
    }
    ArrayType* array = DatumGetArrayTypeP(*value);
    const TypeCacheEntry* type = lookup_type_cache(ARR_ELEMTYPE(array), 0);
    Datum* elements = nullptr;
    int count = 0;
    deconstruct_array(array, type->type_id, type->typlen, type->typbyval, type->typalign, &elements, nullptr, &count);
    return {elements, static_cast<size_t>(count)};
}

List* Row::strings(const char* column) const {
    List* list = NIL;
    for (const Datum element : array(column)) {
        list = lappend(list, TextDatumGetCString(element));
    }
    return list;
}

std::span<Row> finish_with_rows(MemoryContext caller) {
    std::span<Row> rows;
    if (SPI_tuptable != nullptr) {
        in_context(caller, [&] {
            TupleDesc columns = CreateTupleDescCopy(SPI_tuptable->tupdesc);
            rows = make_array<Row>(SPI_tuptable->numvals);
            for (size_t i = 0; i < rows.size(); ++i) {
                HeapTuple tuple = SPI_tuptable->vals[i];
                rows[i] = {HeapTupleHasExternal(tuple) ? toast_flatten_tuple(tuple, columns) : heap_copytuple(tuple),
                           columns};
            }
        });
    }
    SPI_finish();
    return rows;
}

SPIPlanPtr prepare_for(MemoryContext owner, const char* sql, std::span<Oid> types) {
    auto* release = static_cast<MemoryContextCallback*>(MemoryContextAlloc(owner, sizeof(MemoryContextCallback)));
    SPIPlanPtr plan = SPI_prepare_cursor(sql, static_cast<int>(types.size()), types.data(),
                                         CURSOR_OPT_GENERIC_PLAN | CURSOR_OPT_PARALLEL_OK);
    SPI_keepplan(plan);
    *release = {[](void* kept) { SPI_freeplan(static_cast<SPIPlanPtr>(kept)); }, plan, nullptr};
    MemoryContextRegisterResetCallback(owner, release);
    return plan;
}

void apply_settings(std::initializer_list<Setting> settings, GucAction action) {
    for (const Setting& setting : settings) {
        set_config_option(setting.name, setting.value, PGC_SUSET, PGC_S_SESSION, action, true, 0, false);
    }
}

}  // namespace braid::pg
