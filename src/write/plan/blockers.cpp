#include "braid/write/plan/blockers.hpp"

#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"

namespace braid::write {

void Blockers::add(const Blocker& blocker) {
    all_ = lappend(all_, pg::make<Blocker>(blocker));
    force_fallback_ = force_fallback_ || !blocker.only_narrows;
}

bool Blockers::first_mention(const char* name) {
    if (pg::has_string(mentioned_, name)) {
        return false;
    }
    mentioned_ = lappend(mentioned_, pstrdup(name));
    return true;
}

List* Blockers::fallback_reasons() const {
    List* reasons = NIL;
    for (const Blocker* blocker : pg::each<const Blocker*>(all_)) {
        if (!blocker->only_narrows) {
            reasons = lappend(reasons, blocker->sentence());
        }
    }
    return reasons;
}

}  // namespace braid::write
