#pragma once

#include "braid/backfill/job.hpp"

namespace braid::backfill {

// Runs a query on the catalogs that may read these, where $1 is the source, $2 the target and $3 the job's owner:
//   s, t                      their rows in pg_class, with `name` and `tree`, the table and all its partitions
//   columns                   the source's, beside the target's of the same name
//   indexes                   those of both, and of the source's parent
//   foreign_keys              those that a swap drops and adds again
//   publications              those that publish the source under its own name, or those of its partitions
//   surplus_grants            privileges on the target or its partitions that reach further than those on the source
//   dependents                what depends on the source or its partitions, with the table that it belongs `to`
std::span<pg::Row> query_about_swap(const Job& job, const Stream& stream, const char* query);

// The DDL of a swap, as C strings. It is for the search path pg_catalog and for with_exact_text().
List* swap_statements(const Job& job, const Stream& stream);

}  // namespace braid::backfill
