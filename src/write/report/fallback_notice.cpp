#include "braid/write/report/fallback_notice.hpp"

#include "braid/pg/catalog.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/settings.hpp"

namespace braid::write {

void announce_fallback(Oid target, const List* reasons) {
    Assert(reasons != NIL);
    constexpr std::array kLevels{0, LOG_SERVER_ONLY, NOTICE, ERROR};  // by settings::OnFallback
    if (const int level = kLevels[static_cast<size_t>(settings::on_fallback())]; level != 0) {
        ereport(level, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("cannot write to %s in parallel", pg::relation_name(target)),
                errdetail("%s", pg::join_lines(reasons)));
    }
}

}  // namespace braid::write
