#pragma once

#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"

namespace braid::pg {

// The planner asks func_parallel() about each function, and has no hook there. So while `body` runs, this process's
// cached pg_proc rows of `functions` say PARALLEL SAFE. They are its private copies, and stay pinned until they have
// been put back. If one is reloaded meanwhile, the planner sees the true label and makes a serial plan.
template <typename Body>
void with_safe_labels(const List* functions, Body body) {
    struct Changed {
        HeapTuple row;
        char label;
    };
    const auto form_of = [](const Changed& changed) { return reinterpret_cast<Form_pg_proc>(GETSTRUCT(changed.row)); };
    const std::span<Changed> rows = make_array<Changed>(list_length(functions));
    size_t count = 0;
    for (const Oid function : each<Oid>(functions)) {
        rows[count].row = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
        count += HeapTupleIsValid(rows[count].row) ? 1 : 0;
    }
    const std::span<Changed> found = rows.first(count);
    for (Changed& changed : found) {
        changed.label = std::exchange(form_of(changed)->proparallel, PROPARALLEL_SAFE);
    }
    PG_TRY();
    { body(); }
    PG_FINALLY();
    {
        for (auto changed = found.rbegin(); changed != found.rend(); ++changed) {
            form_of(*changed)->proparallel = changed->label;
            ReleaseSysCache(changed->row);
        }
    }
    PG_END_TRY();
}

}  // namespace braid::pg
