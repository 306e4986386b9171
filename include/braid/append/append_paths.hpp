#pragma once

#include "braid/pg/server.hpp"

namespace braid::append {

// For an aggregate over a table with some children that no worker may scan, such as foreign or temporary ones.
void add_path_with_leaders_subplans(PlannerInfo* root, RelOptInfo* input, RelOptInfo* output,
                                    const GroupPathExtraData* extra);

void install_append_paths();

}  // namespace braid::append
