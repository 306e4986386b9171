#pragma once

#include "braid/backfill/job.hpp"

// Checks on the arguments of the SQL functions. Where a value is optional, NULL passes.
namespace braid::backfill {

inline Datum required_argument(FunctionCallInfo call, int number, const char* name) {
    if (call->args[number].isnull) {
        ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("%s must not be null", name));
    }
    return call->args[number].value;
}

// For a procedure.
inline bool is_free_to_commit(FunctionCallInfo call) {
    return call->context != nullptr && IsA(call->context, CallContext) && !castNode(CallContext, call->context)->atomic;
}

inline const char* job_argument(FunctionCallInfo call) {
    return TextDatumGetCString(required_argument(call, 0, "job"));
}

inline const char* optional_text(FunctionCallInfo call, int number) {
    const pg::Value given = pg::Value::argument(call, number, TEXTOID);
    return given.is_null ? nullptr : TextDatumGetCString(given.datum);
}

// Written as for pg_size_bytes().
inline std::optional<int64> bytes_argument(FunctionCallInfo call, int number, const char* name, bool may_be_off) {
    const pg::Value given = pg::Value::argument(call, number, TEXTOID);
    if (given.is_null) {
        return std::nullopt;
    }
    const int64 bytes = DatumGetInt64(DirectFunctionCall1(pg_size_bytes, given.datum));
    if (bytes == 0 || (bytes < 0 && !may_be_off)) {
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("%s must be positive%s", name, may_be_off ? ", or negative for no limit" : ""));
    }
    return bytes;
}

inline pg::Value count_argument(FunctionCallInfo call, int number, const char* name, int most) {
    const pg::Value count = pg::Value::argument(call, number, INT4OID);
    if (!count.is_null && (DatumGetInt32(count.datum) < 1 || DatumGetInt32(count.datum) > most)) {
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("%s must be between 1 and %d", name, most));
    }
    return count;
}

inline pg::Value rate_argument(FunctionCallInfo call, int number) {
    const pg::Value rate = pg::Value::argument(call, number, INT8OID);
    if (!rate.is_null && DatumGetInt64(rate.datum) < policy::TokenBucket::kUnlimited) {
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("rows_per_second must be positive, 0 to pause, or -1 for no limit"));
    }
    return rate;
}

}  // namespace braid::backfill
