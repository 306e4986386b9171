#pragma once

// Running SQL from C++.

#include "braid/pg/memory.hpp"

namespace braid::pg {

// A parameter, whose SQL type follows from its C++ one. A null pointer and an empty optional are NULL.
struct Value {
    Oid type;
    Datum datum;
    bool is_null = false;

    Value(Oid its_type, Datum its_datum, bool null = false) : type(its_type), datum(its_datum), is_null(null) {}
    Value(bool value) : Value(BOOLOID, BoolGetDatum(value)) {}
    Value(int32 value) : Value(INT4OID, Int32GetDatum(value)) {}
    Value(int64 value) : Value(INT8OID, Int64GetDatum(value)) {}
    Value(double value) : Value(FLOAT8OID, Float8GetDatum(value)) {}
    Value(Oid value) : Value(OIDOID, ObjectIdGetDatum(value)) {}
    Value(const char* value) : Value(TEXTOID, value != nullptr ? CStringGetTextDatum(value) : 0, value == nullptr) {}
    // Of C strings. An empty list is NULL.
    Value(const List* texts);
    template <typename T>
    Value(std::optional<T> value) : Value(value.value_or(T{})) {
        is_null = !value.has_value();
    }

    static Value null() { return {InvalidOid, 0, true}; }
    static Value time(TimestampTz value) { return {TIMESTAMPTZOID, TimestampTzGetDatum(value)}; }
    // An argument that the function lacks in the installed version of the extension is NULL.
    static Value argument(FunctionCallInfo call, int number, Oid type) {
        return number < call->nargs ? Value(type, call->args[number].value, call->args[number].isnull)
                                    : Value(type, 0, true);
    }
};

ParamListInfo make_parameters(std::span<const Value> values);

// A row of a result. NULL reads as zero, false, a null pointer or an empty list.
struct Row {
    HeapTuple tuple;
    TupleDesc columns;
    bool may_lack_columns = false;  // which then read as NULL

    [[nodiscard]] std::optional<Datum> datum(const char* column) const;
    [[nodiscard]] bool flag(const char* column) const { return DatumGetBool(datum(column).value_or(0)); }
    [[nodiscard]] int32 integer(const char* column) const { return DatumGetInt32(datum(column).value_or(0)); }
    [[nodiscard]] Oid oid(const char* column) const { return DatumGetObjectId(datum(column).value_or(0)); }
    // Also reads a timestamp.
    [[nodiscard]] int64 bigint(const char* column) const;
    [[nodiscard]] double real(const char* column) const;
    [[nodiscard]] const char* string(const char* column) const;
    [[nodiscard]] std::span<Datum> array(const char* column) const;
    [[nodiscard]] List* strings(const char* column) const;
};

// Copies the result of the last SPI command into the caller's memory, and ends the SPI connection.
std::span<Row> finish_with_rows(MemoryContext caller);

// Within an SPI connection. The plan lasts until `owner` is reset or deleted.
SPIPlanPtr prepare_for(MemoryContext owner, const char* sql, std::span<Oid> types);

struct Setting {
    const char* name;
    const char* value;
};

void apply_settings(std::initializer_list<Setting> settings, GucAction action);

// The scopes below are ended by transaction abort if `body` raises an error.
template <typename Body>
auto with_settings(std::initializer_list<Setting> settings, Body body) {
    const int level = NewGUCNestLevel();
    apply_settings(settings, GUC_ACTION_SAVE);
    auto result = body();
    AtEOXact_GUC(true, level);
    return result;
}

// Runs `body` with a snapshot that shows all that has been committed, and this transaction's own work.
template <typename Body>
auto with_latest_snapshot(Body body) {
    CommandCounterIncrement();
    PushActiveSnapshot(GetLatestSnapshot());
    auto result = body();
    PopActiveSnapshot();
    return result;
}

// `body` can neither change its role nor leave anything behind in the session.
template <typename Body>
auto as_role(Oid role, std::initializer_list<Setting> settings, Body body) {
    Oid caller = InvalidOid;
    int context = 0;
    GetUserIdAndSecContext(&caller, &context);
    SetUserIdAndSecContext(role, context | SECURITY_LOCAL_USERID_CHANGE | SECURITY_RESTRICTED_OPERATION);
    const int level = NewGUCNestLevel();
    apply_settings(settings, GUC_ACTION_SAVE);
    auto result = body();
    AtEOXact_GUC(false, level);
    SetUserIdAndSecContext(caller, context);
    return result;
}

}  // namespace braid::pg
