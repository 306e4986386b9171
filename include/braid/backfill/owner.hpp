#pragma once

#include "braid/backfill/job.hpp"

namespace braid::backfill {

// Reports at that level if the job's workers could not log in.
void check_login(const char* job, Oid owner, int level);
// By the rules of ALTER ... OWNER TO.
void change_owner(const Job& job, Oid owner);

}  // namespace braid::backfill
