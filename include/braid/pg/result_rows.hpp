#pragma once

#include "braid/pg/server.hpp"

// Begins the definition of a function that SQL can call.
#define BRAID_SQL_FUNCTION(name)              \
    extern "C" {                              \
    PGDLLEXPORT Datum name(PG_FUNCTION_ARGS); \
    PG_FUNCTION_INFO_V1(name);                \
    }                                         \
    Datum name(PG_FUNCTION_ARGS)

namespace braid::pg {

// Of C strings.
inline Datum text_array(const List* strings) {
    return PointerGetDatum(strlist_to_textarray(const_cast<List*>(strings)));
}

// The result of a set-returning function.
class ResultRows {
public:
    explicit ResultRows(FunctionCallInfo call) : result_(reinterpret_cast<ReturnSetInfo*>(call->resultinfo)) {
        InitMaterializedSRF(call, 0);
    }

    // An empty value is NULL.
    void add(std::initializer_list<std::optional<Datum>> columns) {
        constexpr size_t kMostColumns = 16;
        std::array<Datum, kMostColumns> values{};
        std::array<bool, kMostColumns> nulls{};
        size_t count = 0;
        for (const std::optional<Datum>& column : columns) {
            nulls[count] = !column.has_value();
            values[count++] = column.value_or(0);
        }
        tuplestore_putvalues(result_->setResult, result_->setDesc, values.data(), nulls.data());
    }

private:
    ReturnSetInfo* result_;
};

}  // namespace braid::pg
