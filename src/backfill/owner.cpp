#include "braid/backfill/owner.hpp"

#include "braid/pg/backfill_compat.hpp"

namespace braid::backfill {

void check_login(const char* job, Oid owner, int level) {
    static StoreQuery query("SELECT braid.backfill_can_connect($1) AS can");
    if (!query({owner}).front().flag("can")) {
        ereport(level, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
                errmsg("the owner of backfill job \"%s\" cannot connect to this database", job),
                errdetail("The job's workers log in as its owner, which needs LOGIN and CONNECT."),
                errhint("Grant those to %s, or name another owner in braid.backfill_set().",
                        quote_identifier(GetUserNameFromId(owner, false))));
    }
}

void change_owner(const Job& job, Oid owner) {
    if (!SearchSysCacheExists1(AUTHOID, ObjectIdGetDatum(owner))) {
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT), errmsg("role with OID %u does not exist", owner));
    }
    pg::require_right_to_become(owner);
    check_login(job.name, owner, WARNING);
    update_row({job.id}, {{"owner", owner}});
}

}  // namespace braid::backfill
