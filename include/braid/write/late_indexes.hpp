#pragma once

#include "braid/write/shared_load.hpp"

// A leaf that is empty, and whose file is new in this transaction, is out of every other session's reach. Writers
// leave its indexes alone, and the leader builds them once all rows are stored, before any trigger or key check fires.
namespace braid::write::late_indexes {

// For the leader, once it has locked the leaf.
void choose(Relation table, SharedLeaf* leaf);

// Outside parallel mode.
void build(SharedLoad* load);

}  // namespace braid::write::late_indexes
