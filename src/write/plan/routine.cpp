#include "braid/write/plan/routine.hpp"

#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/unsafe/shared_session.hpp"

namespace braid::write {

using Kind = Finding::Kind;

void Routine::add(Kind kind, const char* what, int line, const char* hint) {
    what = line > 0 ? psprintf("%s at line %d", what, line) : what;
    for (const Finding* known : pg::each<const Finding*>(findings)) {
        if (known->kind == kind && strcmp(known->what, what) == 0) {
            return;
        }
    }
    findings = lappend(findings, pg::make<Finding>(kind, what, hint));
}

void Routine::add_unproved(const char* what, int line, const char* hint) {
    if (is_volatile || label == PROPARALLEL_UNSAFE) {
        add(Kind::Unproved, what, line, hint);
        return;
    }
    add(Kind::ReadsTarget, what, line, hint);
    if (label == PROPARALLEL_RESTRICTED) {
        add(Kind::NeedsLeader, "is PARALLEL RESTRICTED");
    }
}

void Routine::add_by_label(const FormData_pg_proc* function) {
    constexpr const char* kOwnStatement = "Call it in a statement of its own.";
    const std::string_view name = is_built_in(object) ? NameStr(function->proname) : "";
    if (name == "nextval" || name == "currval" || name == "lastval") {
        add(Kind::UsesSequence, "uses a sequence");
    } else if (name == "current_schema" || name == "current_schemas") {
        add(Kind::NeedsLeaderAlone, "may create the session's temporary schema");
    } else if (name == "uuidv7") {
        add(Kind::NeedsLeader, "gives ascending values only within one process");
    } else if (label == PROPARALLEL_UNSAFE && name.empty()) {
        add(Kind::Unproved, "is in C and PARALLEL UNSAFE", 0,
            psprintf("If its authors say that it is safe in a parallel query, run: ALTER FUNCTION %s PARALLEL SAFE;",
                     format_procedure(object)));
    } else if (label == PROPARALLEL_UNSAFE && std::ranges::count(kSafeOnceWriting, object) == 0) {
        add(Kind::Unproved, "is PARALLEL UNSAFE", 0, kOwnStatement);
    } else if (label == PROPARALLEL_RESTRICTED) {
        add(Kind::NeedsLeader, "is PARALLEL RESTRICTED");
        if (name.find("_to_xml") != std::string_view::npos) {
            add(Kind::ReadsTarget, "may read any table", 0, kOwnStatement);
        }
    } else if (pg::reads_unshared_state(function)) {
        add(Kind::NeedsLeader, "reads session state that workers lack");
    }
}

}  // namespace braid::write
