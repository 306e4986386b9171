#include "braid/write/statement/statement_admission.hpp"

#include "braid/pg/catalog.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"

namespace braid::write {
namespace {

Oid target_of(const PlannedStmt* statement, const ModifyTable* write) {
    return rt_fetch(pg::target_index_of(write), statement->rtable)->relid;
}

void add_options(const List* options, WriteRequest* request) {
    for (WithCheckOption* option : pg::each<WithCheckOption*>(options)) {
        if (option->kind == WCO_VIEW_CHECK) {
            request->work.after_rows = true;
        } else if (option->kind == WCO_RLS_INSERT_CHECK) {
            request->policies = lappend(request->policies, option);
        }
    }
}

// A write that reads another makes that one run a round ahead. If it then waited for a row, it would hold rows that
// stock would not yet hold, and giving way could not free those.
void check_order_of_writes(const List* writes, Blockers* blockers) {
    for (const ModifyTable* write : pg::each<const ModifyTable*>(list_copy_tail(writes, 1))) {
        if (write->operation != CMD_INSERT || write->onConflictAction != ONCONFLICT_NONE) {
            blockers->add("the statement", "has a write other than a plain INSERT that comes after another write",
                          "Run them as statements of their own.");
            return;
        }
    }
}

WriteRequest request_of(const PlannedStmt* statement, const ModifyTable* write, const PlannedWrite& details) {
    WriteRequest request{};
    request.target.range_table_index = pg::target_index_of(write);
    request.target.table = target_of(statement, write);
    request.events = ChangeRecipe::events_of(write);
    request.code = details.code;
    request.work.after_rows = write->returningLists != NIL;
    for (const ModifyTable* other : pg::each<const ModifyTable*>(pg::writes_of(statement))) {
        if (other != write) {
            request.other_writes = lappend(request.other_writes, pg::make<OtherWrite>(target_of(statement, other),
                                                                                      ChangeRecipe::events_of(other)));
            // Reading the source may run that write, and its foreign keys' actions may delete rows of this one.
            request.work.before_rows = request.work.after_triggers = true;
        }
    }
    check_order_of_writes(pg::writes_of(statement), &request.blockers);
    check_query(statement, &request.blockers);
    if (!details.caller_allows_workers) {
        request.blockers.add("the calling code", "does not allow parallel plans",
                             "Run it as a statement of its own, not in a cursor or a FOR loop.");
    }
    return request;
}

void check_result_relations(const PlannedStmt* statement, const ModifyTable* write, WriteRequest* request) {
    const bool is_partitioned = get_rel_relkind(request->target.table) == RELKIND_PARTITIONED_TABLE;
    for (const int index : pg::each<int>(write->resultRelations)) {
        const RangeTblEntry* table = rt_fetch(index, statement->rtable);
        if (table->relid == request->target.table) {
            continue;
        }
        if (!is_partitioned) {
            request->blockers.add(inheritance_blocker(request->target.table));
            return;
        }
        if (table->relkind == RELKIND_FOREIGN_TABLE) {
            request->blockers.add(pg::describe_relation(table->relid), "is a partition that the statement may change",
                                  "Leave it out with a condition on the partition key.");
            return;
        }
    }
}

// An upsert's xmax is commonly compared with 0, which holds for any id.
void check_returned_ids(const ModifyTable* write, Blockers* blockers) {
    if (write->returningLists == NIL) {
        return;
    }
    Bitmapset* columns = nullptr;
    pull_varattnos(pg::as_node(linitial(write->returningLists)), linitial_int(write->resultRelations), &columns);
    const auto returns = [&](int column) {
        return bms_is_member(column - FirstLowInvalidHeapAttributeNumber, columns);
    };
    if (returns(MinTransactionIdAttributeNumber) ||
        (returns(MaxTransactionIdAttributeNumber) && write->operation != CMD_INSERT)) {
        blockers->add("RETURNING", "reads xmin or xmax, where writers leave a subtransaction's id",
                      "Use pg_current_xact_id().");
    }
}

}  // namespace

Blocker inheritance_blocker(Oid parent) {
    return {pg::describe_relation(parent), "has inheritance children", "Change each table by itself, with ONLY.",
            false};
}

void check_query(const PlannedStmt* statement, Blockers* blockers) {
    for (const PlanRowMark* mark : pg::each<const PlanRowMark*>(statement->rowMarks)) {
        if (RowMarkRequiresRowShareLock(mark->markType) || mark->strength != LCS_NONE) {
            blockers->add("FOR UPDATE or FOR SHARE", "locks rows, which parallel mode forbids",
                          "Lock the rows in an earlier statement.");
            return;
        }
    }
}

Admission* admit_insert(PlannedStmt* statement, const ModifyTable* insert, const PlannedWrite& details) {
    WriteRequest request = request_of(statement, insert, details);
    request.source = details.source;
    request.parallel_plan = details.source != SourceKind::Stock ? statement : nullptr;
    request.known_large = details.known_large;
    request.target.numbered_column = details.numbered_column;
    for (const List* options : pg::each<const List*>(insert->withCheckOptionLists)) {
        add_options(options, &request);
    }
    return admit(request);
}

Admission* admit_change(ModifyTableState* write, const PlannedWrite& details, PlannedStmt* partial_plan) {
    const PlannedStmt* statement = write->ps.state->es_plannedstmt;
    const auto* plan = castNode(ModifyTable, write->ps.plan);
    WriteRequest request = request_of(statement, plan, details);
    request.source = partial_plan != nullptr ? SourceKind::Partial : SourceKind::Stock;
    request.parallel_plan = partial_plan;
    check_result_relations(statement, plan, &request);
    check_returned_ids(plan, &request.blockers);
    if (std::cmp_greater(list_length(plan->arbiterIndexes), kMostArbiters)) {
        request.blockers.add("ON CONFLICT", psprintf("matches more than %zu indexes", kMostArbiters),
                             "Name one with ON CONFLICT ON CONSTRAINT.");
    }
    if (request.blockers.force_fallback() && plan->operation != CMD_INSERT) {
        auto* refusal = pg::make<Admission>();  // the tables need not have the same columns, which a recipe counts on
        refusal->blockers = request.blockers;
        return refusal;
    }
    for (int i = 0; i < std::min<int>(list_length(plan->arbiterIndexes), kMostArbiters); ++i) {
        request.target.arbiters[i] = list_nth_oid(plan->arbiterIndexes, i);
    }
    request.change = ChangeRecipe::of(write);
    add_options(check_options_of(write), &request);
    return admit(request);
}

}  // namespace braid::write
