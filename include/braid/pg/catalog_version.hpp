#pragma once

#include "braid/pg/server.hpp"

// Numbers that change when this process hears of a change in the catalogs, so that it can tell when what it has
// derived from them is stale. They may also change for no reason. Lock a table before asking about it.
namespace braid::pg {

// For any table, schema or role.
uint64 catalog_version();
// For this table, and any schema or role.
uint64 catalog_version_of(Oid table);

}  // namespace braid::pg
