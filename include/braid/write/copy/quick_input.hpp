#pragma once

#include "braid/pg/server.hpp"

namespace braid::write {

// Reads a plainly written value without the server's general routine, which takes most of the time that its column
// costs. Returns false for any other spelling.
using QuickReader = bool (*)(std::string_view text, Datum* value);

// Null if the column's type has none.
QuickReader quick_reader_for(Oid input_function, int32 type_modifier);

// Lets the server's parser use those that save most.
void use_quick_input(CopyFromState parser);

}  // namespace braid::write
