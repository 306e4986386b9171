#pragma once

#include "braid/backfill/store.hpp"

// Checks on the arguments of the SQL functions. Where a value is optional, NULL passes.
namespace braid::backfill {

inline Datum required_argument(FunctionCallInfo call, int number, const char* name) {
    if (call->args[number].isnull) {
        ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("%s must not be null", name));
    }
    return call->args[number].value;
}

inline const char* job_argument(FunctionCallInfo call) {
    return TextDatumGetCString(required_argument(call, 0, "job"));
}

inline const char* optional_text(FunctionCallInfo call, int number) {
    return call->args[number].isnull ? nullptr : TextDatumGetCString(call->args[number].value);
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
