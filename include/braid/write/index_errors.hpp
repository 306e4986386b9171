#pragma once

#include "braid/write/shared_load.hpp"

// Of two lines of COPY with one key, stock refuses the later, and tools such as pgloader drop the line that it names.
// Here either row may reach the index second, and in a reload long after its line was read.
namespace braid::write {

// Raises the error that has just been caught again, under the line that stock would name.
[[noreturn]] void raise_under_right_line(SharedLoad* load, Relation table, const ItemPointerData& row);

// `add_entries` keeps `*row` at the row whose entries it is adding.
template <typename AddEntries>
void with_index_errors_on_right_line(SharedLoad* load, Relation table, const ItemPointerData* row,
                                     AddEntries add_entries) {
    if (load->line_log() == nullptr) {
        add_entries();
        return;
    }
    MemoryContext memory = CurrentMemoryContext;
    PG_TRY();
    { add_entries(); }
    PG_CATCH();
    {
        MemoryContextSwitchTo(memory);
        raise_under_right_line(load, table, *row);
    }
    PG_END_TRY();
}

}  // namespace braid::write
