#include "braid/pg/catalog.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/result_rows.hpp"
#include "braid/settings.hpp"
#include "braid/write/insert_node.hpp"

namespace braid::write {
namespace {

void check_statement(const PlannedStmt* statement, const InsertPlan& plan, Blockers* blockers) {
    const auto* insert = castNode(ModifyTable, statement->planTree);
    if (insert->onConflictAction != ONCONFLICT_NONE) {
        blockers->add("ON CONFLICT", "needs each row to see the ones before it",
                      "Leave out the conflicting rows in the query.");
    }
    if (insert->returningLists != NIL) {
        blockers->add("RETURNING", "needs each inserted row", "Query the table afterwards.");
    }
    if (insert->withCheckOptionLists != NIL) {
        blockers->add("row-level security or WITH CHECK OPTION", "checks each row",
                      "Load the table itself, as a role that bypasses row-level security.");
    }
    if (statement->hasModifyingCTE) {
        blockers->add("the WITH clause", "changes data, which parallel mode forbids",
                      "Run it as a statement of its own.");
    }
    if (statement->rowMarks != NIL) {
        blockers->add("FOR UPDATE or FOR SHARE", "locks rows, which parallel mode forbids",
                      "Lock the rows in an earlier statement.");
    }
    if (!plan.caller_allows_workers) {
        blockers->add("the calling code", "does not allow parallel plans", "Run the statement from SQL or PL/pgSQL.");
    }
}

// What an INSERT would meet in its own query: defaults, domains and policies.
void check_columns(Relation table, CodeJudge& judge, Blockers* blockers) {
    for (AttrNumber number = 1; number <= RelationGetNumberOfAttributes(table); ++number) {
        const FormData_pg_attribute* column = TupleDescAttr(RelationGetDescr(table), number - 1);
        if (!column->attisdropped && column->attgenerated == '\0') {
            judge.check_expression(build_column_default(table, number), RunsIn::Leader,
                                   {RelationRelationId, RelationGetRelid(table)});
            judge.check_type(column->atttypid);
        }
    }
    if (check_enable_rls(RelationGetRelid(table), InvalidOid, true) == RLS_ENABLED) {
        blockers->add(pg::describe_object(RelationRelationId, RelationGetRelid(table)), "has row-level security",
                      "Load it as a role that bypasses row-level security.");
    }
}

// The stock plan keeps its hash tables in private memory.
size_t shared_hash_bytes(PlannedStmt* statement) {
    constexpr double kBytesPerEntry = 48;
    double bytes = 0;
    pg::visit_plans(statement, [&](Plan** place) {
        if (IsA(*place, Hash) && (*place)->parallel_aware) {
            const double table = castNode(Hash, *place)->rows_total * ((*place)->plan_width + kBytesPerEntry);
            // The area grows by doubling.
            bytes += 2 * std::min(table, static_cast<double>(get_hash_memory_limit()) * settings::writers());
        }
    });
    return static_cast<size_t>(bytes);
}

}  // namespace

Admission* Admission::decide(PlannedStmt* statement, const InsertPlan& plan, bool reserve) {
    const Index target_index = linitial_int(castNode(ModifyTable, statement->planTree)->resultRelations);
    const LoadRequest request{rt_fetch(target_index, statement->rtable)->relid, target_index,
                              plan.source == SourceKind::Partial, plan.known_large, shared_hash_bytes(statement)};
    auto* admission = pg::make<Admission>();
    Blockers* blockers = &admission->blockers;
    TargetSurvey survey(blockers);

    check_session(blockers);
    check_statement(statement, plan, blockers);
    const std::span<const LeafFacts> leaves = survey.survey(request.target);
    // The planner has already kept restricted code out of a partial source.
    survey.judge().check(plan.code, RunsIn::Leader);
    if (request.partial_source && std::ranges::any_of(leaves, &LeafFacts::has_brin_index)) {
        return nullptr;  // BRIN counts on the order of the rows, which only a single producer keeps
    }
    if (reserve && !blockers->force_fallback()) {
        admission->load = Load::reserve(request, leaves, blockers);
    }
    return admission;
}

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
    check_columns(table, survey.judge(), &blockers);
    table_close(table, AccessShareLock);

    pg::ResultRows rows(fcinfo);
    for (const Blocker* blocker : pg::each<const Blocker*>(blockers.all())) {
        rows.add({CStringGetTextDatum(blocker->object), CStringGetTextDatum(blocker->reason),
                  CStringGetTextDatum(blocker->hint), BoolGetDatum(!blocker->only_narrows)});
    }
    return 0;
}

}  // namespace braid::write
