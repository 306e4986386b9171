// braid.write_blockers().

#include "braid/pg/catalog.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/result_rows.hpp"
#include "braid/settings.hpp"
#include "braid/write/plan/admission.hpp"
#include "braid/write/plan/narrowing_reasons.hpp"
#include "braid/write/plan/target_survey.hpp"
#include "braid/write/statement/copy_hook.hpp"
#include "braid/write/statement/insert_admission.hpp"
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

void check_load(Relation table, Blockers* blockers) {
    if (!settings::enable_write) {
        blockers->add("braid.enable_write", "is off", "Turn it on.");
    }
    check_session(blockers);
    CodeGraph code(RelationGetRelid(table));
    TargetSurvey survey(&code, blockers);
    const std::span<const LeafFacts> leaves = survey.survey(RelationGetRelid(table));
    check_columns(table, survey.judge());
    add_table_narrowings(RelationGetRelid(table), leaves, survey.work(), blockers);
    add_server_narrowings(blockers);
}

// With no command, it is for INSERT and COPY alike. What stops only COPY then counts as narrowing.
void check_command(Relation table, const char* command, Blockers* blockers) {
    const auto is = [&](const char* name) { return command != nullptr && pg_strcasecmp(command, name) == 0; };
    if (command == nullptr || is("insert") || is("copy")) {
        check_load(table, blockers);
        if (std::optional<Blocker> order = is("insert") ? std::nullopt : preload_order_blocker()) {
            order->only_narrows = command == nullptr;
            blockers->add(*order);
        }
    } else if (is("upsert")) {
        blockers->add(kUpsertBlocker);
    } else if (is("update") || is("delete") || is("merge")) {
        blockers->add(blocker_of(is("update") ? Command::Update : is("delete") ? Command::Delete : Command::Merge));
    } else {
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("unknown command \"%s\"", command),
                errhint("Use insert, copy, update, delete, upsert or merge."));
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
