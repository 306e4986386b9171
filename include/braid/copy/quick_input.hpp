#pragma once

#include "braid/pg/server.hpp"

namespace braid::copy {

// Lets a parser read plainly written dates, timestamps and doubles without the server's general routines, which take
// most of the time that such a column costs. Any other spelling still goes to them.
void use_quick_input(CopyFromState parser);

}  // namespace braid::copy
