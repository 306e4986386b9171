// Puts the statements that the executor has run into braid.last_write() and, if they were bulk writes, the other
// records.

#include "braid/write/statement/statement_records.hpp"

#include "braid/pg/nodes.hpp"
#include "braid/pg/subtransaction.hpp"
#include "braid/pg/unsafe/new_table_receiver.hpp"
#include "braid/settings.hpp"
#include "braid/write/report/fallback_notice.hpp"
#include "braid/write/report/last_write.hpp"
#include "braid/write/statement/insert_node.hpp"
#include "braid/write/statement/modify_node.hpp"
#include "braid/write/statement/new_table_node.hpp"

namespace braid::write {
namespace {

constexpr const char* kExpectedFewRows =
    "the planner expected only a few rows, so the statement kept its stock plan. ANALYZE the tables that it reads.";

// It lies in the statement's own memory, and leaves running_writes when that is freed.
struct RunningWrite {
    dlist_node link;
    const QueryDesc* query;
    TimestampTz started_at;
    MemoryContextCallback unlist;
};

dlist_head running_writes = DLIST_STATIC_INIT(running_writes);  // the latest first

std::optional<TimestampTz> start_of(const QueryDesc* query) {
    for (dlist_node* link = running_writes.head.next; link != &running_writes.head; link = link->next) {
        if (const auto* write = reinterpret_cast<const RunningWrite*>(link); write->query == query) {
            return write->started_at;
        }
    }
    return std::nullopt;
}

// The server does not count the rows of a write in a CTE or from a rule. They are those that it returns, if it has
// RETURNING, and at most those that it is given.
PlanState* counted_node(ModifyTableState* write) {
    return castNode(ModifyTable, write->ps.plan)->returningLists != NIL ? &write->ps : outerPlanState(write);
}

uint64 rows_of(ModifyTableState* write) {
    if (write->canSetTag) {
        return write->ps.state->es_processed;
    }
    const Instrumentation* counts = counted_node(write)->instrument;
    return static_cast<uint64>(counts->ntuples + counts->tuplecount);
}

Command command_of(const ModifyTableState* write) {
    switch (write->operation) {
        case CMD_UPDATE:
            return Command::Update;
        case CMD_DELETE:
            return Command::Delete;
        case CMD_MERGE:
            return Command::Merge;
        default:
            return Command::Insert;
    }
}

// The parser turns the SELECT of an INSERT, or its list of several rows, into an entry of the range table.
bool has_row_source(const PlannedStmt* statement) {
    for (const RangeTblEntry* entry : pg::each<const RangeTblEntry*>(statement->rtable)) {
        if (entry->rtekind == RTE_VALUES ||
            (entry->rtekind == RTE_SUBQUERY && strcmp(entry->eref->aliasname, "*SELECT*") == 0)) {
            return true;
        }
    }
    return false;
}

// braid.force makes every statement a bulk write, but not those that triggers and foreign keys run for each row.
bool counts_as_bulk(uint64 rows) { return rows >= kBulkRows || (settings::force && !pg::inside_trigger()); }

// Null if the write has kept its stock plan.
const WriteReport* report_of(PlanState* write) {
    if (const InsertNode* load = InsertNode::below(write)) {
        return &load->report;
    }
    const ModifyNode* change = ModifyNode::below(write);
    return change != nullptr ? &change->report : nullptr;
}

void record_write(const QueryDesc* query, ModifyTableState* write, TimestampTz started_at) {
    const Oid target = RelationGetRelid(write->rootResultRelInfo->ri_RelationDesc);
    const uint64 rows = rows_of(write);
    if (const WriteReport* report = report_of(&write->ps)) {
        // A plan that was only expected to be large does not make a few rows a bulk write.
        const bool has_fallen_back =
            report->fallback_reasons != NIL && (write->operation == CMD_INSERT || !pg::inside_trigger());
        if (has_fallen_back || (counts_as_bulk(rows) && (report->is_bulk || write->operation != CMD_INSERT))) {
            record_bulk_write(command_of(write), target, started_at, rows, *report);
        }
    } else if (counts_as_bulk(rows) &&
               (rows > 1 || write->operation != CMD_INSERT || has_row_source(query->plannedstmt))) {
        record_bulk_write(command_of(write), target, started_at, rows, {}, kExpectedFewRows);
    }
}

// REFRESH CONCURRENTLY brings the view up to date with statements of its own, through a temporary table. Nothing else
// may write a materialized view, or a temporary table in a security-restricted operation that has just made it.
bool is_part_of_refresh(const QueryDesc* query) {
    if (!InSecurityRestrictedOperation() || !IsA(query->planstate, ModifyTableState)) {
        return false;
    }
    Relation target = castNode(ModifyTableState, query->planstate)->rootResultRelInfo->ri_RelationDesc;
    return target->rd_rel->relkind == RELKIND_MATVIEW ||
           (RelationUsesLocalBuffers(target) && target->rd_createSubid != InvalidSubTransactionId);
}

// It covers only loads and MERGE, so that a job's own UPDATE of its log does not hide the load before.
void update_last_write(const QueryDesc* query) {
    if (!query->plannedstmt->canSetTag || !IsA(query->planstate, ModifyTableState)) {
        return;
    }
    const WriteReport* report = report_of(query->planstate);
    if (query->operation == CMD_MERGE ||
        (query->operation == CMD_INSERT && (report != nullptr || has_row_source(query->plannedstmt)))) {
        remember_last_write(query->estate->es_processed, report);
    }
}

}  // namespace

void report_fallback(const ModifyTableState* write, const Admission& admission, WriteReport* report) {
    report->is_bulk = true;
    report->fallback_reasons = admission.blockers.fallback_reasons();
    if (write->operation == CMD_INSERT && write->ps.plan == write->ps.state->es_plannedstmt->planTree) {
        report->has_announced_fallback = true;
        announce_fallback(admission.target.table, report->fallback_reasons);
    }
}

void note_start_of_write(QueryDesc* query, TimestampTz started_at) {
    pg::in_context(query->estate->es_query_cxt, [&] {
        auto* write = pg::make<RunningWrite>();
        write->query = query;
        write->started_at = started_at;
        write->unlist = {[](void* link) { dlist_delete(static_cast<dlist_node*>(link)); }, &write->link, nullptr};
        MemoryContextRegisterResetCallback(CurrentMemoryContext, &write->unlist);
        dlist_push_head(&running_writes, &write->link);

        for_each_write(query, [](ModifyTableState* node) {
            if (!node->canSetTag && counted_node(node)->instrument == nullptr) {
                counted_node(node)->instrument = InstrAlloc(1, INSTRUMENT_ROWS, false);
            }
        });
    });
}

void record_end_of_write(QueryDesc* query) {
    if (const std::optional<TimestampTz> started_at = start_of(query); started_at && !is_part_of_refresh(query)) {
        pg::in_context(query->estate->es_query_cxt, [&] {
            for_each_write(query, [&](ModifyTableState* write) { record_write(query, write, *started_at); });
            update_last_write(query);
        });
    }
}

void record_new_table(const QueryDesc* query, TimestampTz started_at) {
    if (const uint64 rows = query->estate->es_processed; counts_as_bulk(rows)) {
        const Oid target = pg::table_filled_by(query->dest);
        const Command command = get_rel_relkind(target) == RELKIND_MATVIEW ? Command::Refresh : Command::CreateTableAs;
        const NewTableNode* node = NewTableNode::of(query);
        record_bulk_write(command, target, started_at, rows, node != nullptr ? node->report : WriteReport{},
                          node != nullptr ? nullptr : kExpectedFewRows);
    }
}

}  // namespace braid::write
