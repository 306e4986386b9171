#pragma once

#include "braid/pg/server.hpp"

// A library takes over the values of its settings when it is loaded. In parallel mode the server refuses that, and the
// settings keep their defaults for the rest of the session. So a load's processes leave the mode to load a library.
namespace braid::pg {

// Loads the library that holds the function or its language, if there is one.
void load_library_of(Oid function);

// From now on that happens by itself while a SharedSession is open. It does not for a function that is SECURITY DEFINER
// or has a SET clause, because the server asks no hook about those.
void install_library_loading();

}  // namespace braid::pg
