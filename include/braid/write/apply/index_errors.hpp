#pragma once

// Of two lines of COPY with one key, stock refuses the later, and tools such as pgloader drop the line that it names.
// Here either row may reach the index second, and in a reload long after its line was read.

#include "braid/write/pipeline/error_lines.hpp"
#include "braid/write/shared/line_log.hpp"

namespace braid::write {

// Raises the error that has just been caught again, under the line that stock would name.
[[noreturn]] void raise_under_right_line(LineLog* lines, Relation table, const ItemPointerData& row);

// `add_entries` keeps `*row` at the row whose entries it is adding. `lines` may be null.
template <typename AddEntries>
void with_index_errors_on_right_line(LineLog* lines, Relation table, const ItemPointerData* row,
                                     AddEntries add_entries) {
    if (lines == nullptr) {
        add_entries();
        return;
    }
    MemoryContext memory = CurrentMemoryContext;
    // The leader raises a worker's error at any check for interrupts, but without its own context callbacks. So an
    // error is this process's own only if the callback below has seen it.
    volatile int own_sqlstate = 0;
    ErrorContextCallback callback{error_context_stack, [](void* noted) { *static_cast<int*>(noted) = geterrcode(); },
                                  const_cast<int*>(&own_sqlstate)};
    PG_TRY();
    {
        error_context_stack = &callback;
        add_entries();
    }
    PG_CATCH();
    {
        if (own_sqlstate != geterrcode() || !ItemPointerIsValid(row)) {
            PG_RE_THROW();
        }
        MemoryContextSwitchTo(memory);
        raise_under_right_line(lines, table, *row);
    }
    PG_END_TRY();
}

}  // namespace braid::write
