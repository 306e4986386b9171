#include "braid/copy/quick_input.hpp"

#include "braid/pg/nodes.hpp"
#include "braid/policy/plain_values.hpp"

namespace braid::copy {
namespace {

Datum quick_double(PG_FUNCTION_ARGS) {
    const std::optional<double> value = policy::read_plain_double(PG_GETARG_CSTRING(0));
    return value ? Float8GetDatum(*value) : float8in(fcinfo);
}

Datum quick_date(PG_FUNCTION_ARGS) {
    const std::optional<int32> value = policy::read_plain_date(PG_GETARG_CSTRING(0));
    return value ? Int32GetDatum(*value) : date_in(fcinfo);
}

template <bool kHasZone>
Datum quick_timestamp(PG_FUNCTION_ARGS) {
    const std::optional<int64> value = policy::read_plain_timestamp(PG_GETARG_CSTRING(0), kHasZone);
    return value ? Int64GetDatum(*value) : (kHasZone ? timestamptz_in : timestamp_in)(fcinfo);
}

PGFunction quick_version_of(Oid input_function) {
    switch (input_function) {
        case F_FLOAT8IN:
            return quick_double;
        case F_DATE_IN:
            return quick_date;
        case F_TIMESTAMP_IN:
            return quick_timestamp<false>;
        case F_TIMESTAMPTZ_IN:
            return quick_timestamp<true>;
        default:
            return nullptr;
    }
}

}  // namespace

void use_quick_input(CopyFromState parser) {
    for (const int number : pg::each<int>(parser->attnumlist)) {
        FmgrInfo& input = parser->in_functions[number - 1];
        const int32 precision = TupleDescAttr(RelationGetDescr(parser->rel), number - 1)->atttypmod;
        const PGFunction quick = quick_version_of(input.fn_oid);
        if (quick != nullptr && (precision < 0 || precision == MAX_TIMESTAMP_PRECISION)) {
            input.fn_addr = quick;
        }
    }
}

}  // namespace braid::copy
