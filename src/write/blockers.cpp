#include "braid/write/blockers.hpp"

#include "braid/pg/catalog.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/settings.hpp"

namespace braid::write {

void Blockers::add(const char* object, const char* reason, const char* hint) {
    all_ = lappend(all_, pg::make<Blocker>(object, reason, hint, false));
    force_fallback_ = true;
}

void Blockers::add_narrowing(const char* object, const char* reason, const char* hint) {
    all_ = lappend(all_, pg::make<Blocker>(object, reason, hint, true));
}

bool Blockers::first_mention(const char* name) {
    for (const char* mentioned : pg::each<const char*>(mentioned_)) {
        if (strcmp(mentioned, name) == 0) {
            return false;
        }
    }
    mentioned_ = lappend(mentioned_, pstrdup(name));
    return true;
}

List* Blockers::fallback_reasons() const {
    List* reasons = NIL;
    for (const Blocker* blocker : pg::each<const Blocker*>(all_)) {
        if (!blocker->only_narrows) {
            reasons = lappend(reasons, psprintf("%s %s. %s", blocker->object, blocker->reason, blocker->hint));
        }
    }
    return reasons;
}

void Blockers::report_fallback(Oid target) const {
    const settings::OnFallback action = settings::on_fallback();
    if (action == settings::OnFallback::Silent) {
        return;
    }
    StringInfoData detail;
    initStringInfo(&detail);
    for (const char* reason : pg::each<const char*>(fallback_reasons())) {
        appendStringInfo(&detail, "%s%s", detail.len > 0 ? "\n" : "", reason);
    }
    ereport(action == settings::OnFallback::Error ? ERROR : NOTICE, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
            errmsg("cannot write to %s in parallel", pg::relation_name(target)), errdetail("%s", detail.data));
}

}  // namespace braid::write
