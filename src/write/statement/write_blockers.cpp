// braid.write_blockers().

#include "braid/pg/catalog.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/result_rows.hpp"
#include "braid/settings.hpp"
#include "braid/write/plan/admission.hpp"
#include "braid/write/plan/narrowing_reasons.hpp"
#include "braid/write/plan/target_survey.hpp"
#include "braid/write/statement/copy_hook.hpp"
#include "braid/write/statement/statement_admission.hpp"
#include "braid/write/statement/statement_records.hpp"

namespace braid::write {
namespace {

// What an INSERT would meet in its own query: defaults and domains.
void check_columns(Relation table, CodeJudge& judge) {
    CodeUses code;
    for (AttrNumber number = 1; number <= RelationGetNumberOfAttributes(table); ++number) {
        const FormData_pg_attribute* column = TupleDescAttr(RelationGetDescr(table), number - 1);
        if (!column->attisdropped && column->attgenerated == '\0') {
            code.collect(build_column_default(table, number));
            code.add_type(column->atttypid);
        }
    }
    judge.check(code, CodePlace::Source, {RelationRelationId, RelationGetRelid(table)});
}

void check_write(Relation table, RowEvents events, Blockers* blockers) {
    if (!settings::enable_write) {
        blockers->add("braid.enable_write", "is off", "Turn it on.");
    }
    check_session(events, blockers);
    CodeGraph code(RelationGetRelid(table));
    TargetSurvey survey(&code, blockers, events);
    const std::span<const LeafFacts> leaves = survey.survey(RelationGetRelid(table));
    if (events.inserts) {
        check_columns(table, survey.judge());
    }
    add_table_narrowings(RelationGetRelid(table), leaves, survey.work(), blockers);
    add_server_narrowings(blockers);
}

// With no command, it is for INSERT and COPY alike. What stops only COPY then counts as narrowing.
void check_command(Relation table, const char* command, Blockers* blockers) {
    const auto is = [&](const char* name) { return command != nullptr && pg_strcasecmp(command, name) == 0; };
    const bool is_load = command == nullptr || is("insert") || is("copy");
    const bool finds_rows = is("update") || is("delete") || is("merge");
    if (!is_load && !finds_rows && !is("upsert")) {
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("unknown command \"%s\"", command),
                errhint("Use insert, copy, update, delete, upsert or merge."));
    }
    check_write(table, {!is("update") && !is("delete"), !is_load && !is("delete"), is("delete") || is("merge")},
                blockers);
    if (std::optional<Blocker> order = is_load && !is("insert") ? preload_order_blocker() : std::nullopt) {
        order->only_narrows = command == nullptr;
        blockers->add(*order);
    }
    if (finds_rows && table->rd_rel->relkind == RELKIND_RELATION &&
        find_inheritance_children(RelationGetRelid(table), NoLock) != NIL) {
        blockers->add(inheritance_blocker(RelationGetRelid(table)));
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
    check_command(table, PG_NARGS() > 1 ? TextDatumGetCString(PG_GETARG_DATUM(1)) : nullptr, &blockers);
    table_close(table, AccessShareLock);

    pg::ResultRows rows(fcinfo);
    for (const Blocker* blocker : pg::each<const Blocker*>(blockers.all())) {
        rows.add({CStringGetTextDatum(blocker->object), CStringGetTextDatum(blocker->reason),
                  CStringGetTextDatum(blocker->hint), BoolGetDatum(!blocker->only_narrows)});
    }
    return 0;
}

}  // namespace braid::write
