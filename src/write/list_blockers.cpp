// braid.write_blockers().

#include "braid/pg/nodes.hpp"
#include "braid/pg/result_rows.hpp"
#include "braid/write/target_survey.hpp"

namespace braid::write {
namespace {

// What an INSERT would meet in its own query: defaults and domains.
void check_columns(Relation table, CodeJudge& judge) {
    for (AttrNumber number = 1; number <= RelationGetNumberOfAttributes(table); ++number) {
        const FormData_pg_attribute* column = TupleDescAttr(RelationGetDescr(table), number - 1);
        if (!column->attisdropped && column->attgenerated == '\0') {
            judge.check_expression(build_column_default(table, number), RunsIn::Leader,
                                   {RelationRelationId, RelationGetRelid(table)});
            judge.check_type(column->atttypid);
        }
    }
}

}  // namespace

BRAID_SQL_FUNCTION(braid_write_blockers) {
    Relation table = try_table_open(PG_GETARG_OID(0), AccessShareLock);
    if (table == nullptr) {
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
                errmsg("relation with OID %u does not exist", PG_GETARG_OID(0)));
    }
    Blockers blockers;
    TargetSurvey survey(&blockers);
    check_session(&blockers);
    survey.survey(RelationGetRelid(table));
    check_columns(table, survey.judge());
    table_close(table, AccessShareLock);

    pg::ResultRows rows(fcinfo);
    for (const Blocker* blocker : pg::each<const Blocker*>(blockers.all())) {
        rows.add({CStringGetTextDatum(blocker->object), CStringGetTextDatum(blocker->reason),
                  CStringGetTextDatum(blocker->hint), BoolGetDatum(!blocker->only_narrows)});
    }
    return 0;
}

}  // namespace braid::write
