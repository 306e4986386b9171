#pragma once

namespace braid::pg {

// For braid.force: until the present statement is planned, starting workers and reading their rows cost nothing.
void make_parallelism_free();

// For braid.force: until the present statement is planned, no table is too small for a parallel scan.
void split_any_scan();

// Install this before any hook that calls the above.
void install_planning_scope(const bool* force);

}  // namespace braid::pg
