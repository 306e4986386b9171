#include "braid/write/copy/quick_input.hpp"

#include "braid/pg/nodes.hpp"
#include "braid/policy/plain_values.hpp"

namespace braid::write {
namespace {

template <typename Integer>
bool read_integer(std::string_view text, Datum* value) {
    const std::optional<int64> number = policy::read_plain_integer(text);
    *value = sizeof(Integer) == sizeof(int64) ? Int64GetDatum(number.value_or(0))
                                              : Int32GetDatum(static_cast<int32>(number.value_or(0)));
    return number && std::in_range<Integer>(*number);
}

bool read_double(std::string_view text, Datum* value) {
    const std::optional<double> number = policy::read_plain_double(text);
    *value = Float8GetDatum(number.value_or(0));
    return number.has_value();
}

bool read_date(std::string_view text, Datum* value) {
    const std::optional<int32> days = policy::read_plain_date(text);
    *value = Int32GetDatum(days.value_or(0));
    return days.has_value();
}

template <bool kHasZone>
bool read_timestamp(std::string_view text, Datum* value) {
    const std::optional<int64> moment = policy::read_plain_timestamp(text, kHasZone);
    *value = Int64GetDatum(moment.value_or(0));
    return moment.has_value();
}

bool read_text(std::string_view text, Datum* value) {
    *value = PointerGetDatum(cstring_to_text_with_len(text.data(), static_cast<int>(text.size())));
    return true;
}

template <QuickReader kRead, PGFunction kGeneral>
Datum quick_or_general(PG_FUNCTION_ARGS) {
    Datum value = 0;
    return kRead(PG_GETARG_CSTRING(0), &value) ? value : kGeneral(fcinfo);
}

struct QuickType {
    Oid input_function;
    QuickReader read;
    PGFunction replacement;  // null if the server's function is about as quick
};

constexpr std::array<QuickType, 9> kQuickTypes{{
    {F_INT2IN, read_integer<int16>, nullptr},
    {F_INT4IN, read_integer<int32>, nullptr},
    {F_INT8IN, read_integer<int64>, nullptr},
    {F_TEXTIN, read_text, nullptr},
    {F_VARCHARIN, read_text, nullptr},
    {F_FLOAT8IN, read_double, quick_or_general<read_double, float8in>},
    {F_DATE_IN, read_date, quick_or_general<read_date, date_in>},
    {F_TIMESTAMP_IN, read_timestamp<false>, quick_or_general<read_timestamp<false>, timestamp_in>},
    {F_TIMESTAMPTZ_IN, read_timestamp<true>, quick_or_general<read_timestamp<true>, timestamptz_in>},
}};

// A modifier would round or cut the value.
const QuickType* find_type(Oid input_function, int32 type_modifier) {
    const bool is_timestamp = input_function == F_TIMESTAMP_IN || input_function == F_TIMESTAMPTZ_IN;
    const bool keeps_all = type_modifier < 0 || (is_timestamp && type_modifier == MAX_TIMESTAMP_PRECISION);
    const auto* type = std::ranges::find(kQuickTypes, input_function, &QuickType::input_function);
    return keeps_all && type != kQuickTypes.end() ? type : nullptr;
}

}  // namespace

QuickReader quick_reader_for(Oid input_function, int32 type_modifier) {
    const QuickType* type = find_type(input_function, type_modifier);
    return type != nullptr ? type->read : nullptr;
}

void use_quick_input(CopyFromState parser) {
    for (const int number : pg::each<int>(parser->attnumlist)) {
        FmgrInfo& input = parser->in_functions[number - 1];
        const QuickType* type =
            find_type(input.fn_oid, TupleDescAttr(RelationGetDescr(parser->rel), number - 1)->atttypmod);
        if (type != nullptr && type->replacement != nullptr) {
            input.fn_addr = type->replacement;
        }
    }
}

}  // namespace braid::write
