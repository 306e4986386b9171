#pragma once

// A stream runs under the settings of the session that added it.

#include "braid/backfill/job.hpp"

namespace braid::backfill {

// With pg_temp last.
const char* search_path_to_save();
// As name=value.
List* settings_to_save();

void apply_settings_of(const Stream& stream, GucAction action);

// A mirror must see every row. So its owner, who owns the tables too, is exempt from FORCE ROW LEVEL SECURITY, as it is
// in the check of a foreign key.
template <typename Body>
auto with_rows_that_it_sees(const Stream& stream, Body body) {
    if (!stream.is_mirror) {
        return body();
    }
    Oid role = InvalidOid;
    int context = 0;
    GetUserIdAndSecContext(&role, &context);
    SetUserIdAndSecContext(role, context | SECURITY_NOFORCE_RLS);
    auto result = pg::with_settings({{"row_security", "off"}}, body);
    SetUserIdAndSecContext(role, context);
    return result;
}

// For a user's session. Whatever touches the stream's tables runs as the job's owner, even if a superuser calls.
template <typename Body>
auto as_stream(const Job& job, const Stream& stream, Body body) {
    return pg::as_role(job.owner, {}, [&] {
        apply_settings_of(stream, GUC_ACTION_SAVE);
        return with_rows_that_it_sees(stream, body);
    });
}

// For text that must read back exactly, in any session.
template <typename Body>
auto with_exact_text(Body body) {
    return pg::with_settings(
        {{"DateStyle", "ISO"}, {"IntervalStyle", "postgres"}, {"extra_float_digits", "3"}, {"array_nulls", "on"}},
        body);
}

}  // namespace braid::backfill
