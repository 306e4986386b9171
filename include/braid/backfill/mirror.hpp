#pragma once

// A mirror is a copy stream whose source has triggers that repeat every change in the target.

#include "braid/backfill/job.hpp"

namespace braid::backfill {

// The columns by which a source row is found in the target: those of a unique index of the target, which include a
// unique key of the source. NIL if there is no such index.
List* mirror_identity(Oid source, Oid target);

// Raises one error with every reason why the stream could not be mirrored and swapped.
void check_new_mirror(const Job& job, const Stream& stream);
void check_swap(const Job& job, const Stream& stream);
void warn_of_surprises(const Job& job, const Stream& stream);

// As a role that owns the source.
void create_mirror_triggers(const Job& job, const Stream& stream);
void drop_mirror_triggers(const Job& job);

}  // namespace braid::backfill
