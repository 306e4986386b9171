#include "braid/pg/libraries.hpp"

#include "braid/pg/catalog.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/unsafe/parallel_mode.hpp"
#include "braid/pg/unsafe/shared_session.hpp"

namespace braid::pg {
namespace {

needs_fmgr_hook_type previous_hook = nullptr;
List* loaded = NIL;  // of String; the server never unloads a library

char* library_of(Oid function) {
    char* library = nullptr;
    with_cached_row<Form_pg_proc>(PROCOID, function, [&](HeapTuple row, Form_pg_proc form) {
        if (const std::optional<Datum> file = column_of(row, PROCOID, Anum_pg_proc_probin)) {
            library = TextDatumGetCString(*file);
            return;
        }
        with_cached_row<Form_pg_language>(LANGOID, form->prolang, [&](HeapTuple /*row*/, Form_pg_language language) {
            library = language->lanispl ? library_of(language->lanplcallfoid) : nullptr;
        });
    });
    return library;
}

// The server asks this just before it looks a function up.
bool before_lookup(Oid function) {
    if (IsInParallelMode() && SharedSession::is_open()) {
        load_library_of(function);
    }
    return previous_hook != nullptr && previous_hook(function);
}

}  // namespace

void load_library_of(Oid function) {
    char* library = library_of(function);
    if (library == nullptr || list_member(loaded, makeString(library))) {
        return;
    }
    // Not load_file(), which on 18 searches other folders than a call of the function would.
    const auto load = [](const void* file) {
        load_external_function(static_cast<const char*>(file), "_PG_init", false, nullptr);
    };
    if (!IsInParallelMode()) {
        load(library);
    } else if (SharedSession::is_open()) {
        outside_parallel_mode(load, library);
    } else {
        return;
    }
    loaded = in_context(TopMemoryContext, [&] { return lappend(loaded, makeString(pstrdup(library))); });
}

void install_library_loading() { previous_hook = std::exchange(needs_fmgr_hook, before_lookup); }

}  // namespace braid::pg
