#include "braid/write/statement/insert_admission.hpp"

#include "braid/pg/nodes.hpp"

namespace braid::write {
namespace {

void check_statement(const PlannedStmt* statement, const PlannedInsert& plan, Blockers* blockers) {
    const auto* insert = castNode(ModifyTable, statement->planTree);
    if (insert->onConflictAction == ONCONFLICT_UPDATE) {
        blockers->add(kUpsertBlocker);
    }
    if (std::cmp_greater(list_length(insert->arbiterIndexes), kMostArbiters)) {
        blockers->add("ON CONFLICT", psprintf("matches more than %zu indexes", kMostArbiters),
                      "Name one with ON CONFLICT ON CONSTRAINT.");
    }
    check_query(statement, blockers);
    if (!plan.caller_allows_workers) {
        blockers->add("the calling code", "does not allow parallel plans", "Run the statement from SQL or PL/pgSQL.");
    }
}

void add_row_steps(const ModifyTable* insert, WriteRequest* request) {
    request->work.after_rows = insert->returningLists != NIL;
    for (const List* options : pg::each<const List*>(insert->withCheckOptionLists)) {
        for (WithCheckOption* option : pg::each<WithCheckOption*>(options)) {
            if (option->kind == WCO_VIEW_CHECK) {
                request->work.after_rows = true;
            } else {
                request->policies = lappend(request->policies, option);
            }
        }
    }
}

}  // namespace

void check_query(const PlannedStmt* statement, Blockers* blockers) {
    if (statement->hasModifyingCTE) {
        blockers->add("the WITH clause", "changes data, which parallel mode forbids",
                      "Run it as a statement of its own.");
    }
    if (statement->rowMarks != NIL) {
        blockers->add("FOR UPDATE or FOR SHARE", "locks rows, which parallel mode forbids",
                      "Lock the rows in an earlier statement.");
    }
}

Admission* admit_insert(PlannedStmt* statement, const PlannedInsert& details) {
    const auto* insert = castNode(ModifyTable, statement->planTree);
    WriteRequest request{};
    request.target.range_table_index = linitial_int(insert->resultRelations);
    request.target.table = rt_fetch(request.target.range_table_index, statement->rtable)->relid;
    for (int i = 0; i < std::min<int>(list_length(insert->arbiterIndexes), kMostArbiters); ++i) {
        request.target.arbiters[i] = list_nth_oid(insert->arbiterIndexes, i);
    }
    request.source = details.source;
    request.parallel_plan = details.source != SourceKind::Stock ? statement : nullptr;
    request.known_large = details.known_large;
    request.skips_conflicts = insert->onConflictAction == ONCONFLICT_NOTHING;
    request.code = details.code;
    add_row_steps(insert, &request);
    check_statement(statement, details, &request.blockers);
    return admit(request);
}

}  // namespace braid::write
