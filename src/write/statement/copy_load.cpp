// Runs a COPY as the plan of an INSERT whose source is the input. Statement triggers, transition tables and foreign
// partitions are then ModifyTable's, and all the rest is the write path's.

#include "braid/write/statement/copy_load.hpp"

#include "braid/pg/nodes.hpp"
#include "braid/write/copy/copy_scan.hpp"
#include "braid/write/copy/input_format.hpp"
#include "braid/write/pipeline/error_lines.hpp"
#include "braid/write/report/bulk_writes.hpp"
#include "braid/write/report/last_write.hpp"
#include "braid/write/statement/insert_node.hpp"
#include "braid/write/statement/write_planner.hpp"

namespace braid::write {
namespace {

// The first column whose default is a sequence's next value, provided that each line takes one.
AttrNumber numbered_column_of(const CopyFromStateData* parser) {
    for (int i = 0; parser->whereClause == nullptr && !pg::skips_bad_rows(parser) && i < parser->num_defaults; ++i) {
        if (is_next_value(pg::as_node(pg::default_of_omitted_column(parser, i)->expr))) {
            return static_cast<AttrNumber>(parser->defmap[i] + 1);
        }
    }
    return InvalidAttrNumber;
}

// Everything else that the parser runs for a row.
CodeUses code_of(const CopyFromStateData* parser, AttrNumber numbered_column) {
    CodeUses code;
    code.collect(parser->whereClause);
    for (int number = 1; number <= RelationGetNumberOfAttributes(parser->rel); ++number) {
        const FormData_pg_attribute* column = TupleDescAttr(RelationGetDescr(parser->rel), number - 1);
        const bool is_supplied = list_member_int(parser->attnumlist, number);
        if (is_supplied) {
            code.add_function(parser->in_functions[number - 1].fn_oid);
            code.add_type(column->atttypid);
        }
        if (!column->attisdropped && column->attgenerated == '\0' && number != numbered_column &&
            (!is_supplied || pg::has_default_marker(parser))) {
            code.collect(build_column_default(parser->rel, number));
        }
    }
    return code;
}

// Borders are found before conversion, so that must leave ASCII alone and make none. The binary format's text is
// converted from the client's encoding, which workers do not have.
bool encoding_allows_chunks(const CopyFromStateData* parser) {
    if (parser->opts.binary) {
        return pg_get_client_encoding() == GetDatabaseEncoding();
    }
    return !parser->need_transcoding ||
           (!PG_ENCODING_IS_CLIENT_ONLY(parser->file_encoding) && parser->file_encoding != PG_EUC_JIS_2004 &&
            parser->conversion_proc < FirstNormalObjectId);
}

bool workers_can_parse(const CopyFromStateData* parser) {
    return encoding_allows_chunks(parser) && !pg::reports_each_skipped_row(parser) &&
           policy::RecordSplitter::supports(record_format_of(parser));
}

// A worker's own client encoding is the database's.
List* options_for_workers(const CopyRequest& request) {
    List* options = list_copy(request.statement->options);
    if (request.parser->opts.file_encoding < 0) {
        char* name = pstrdup(pg_encoding_to_char(request.parser->file_encoding));
        options = lappend(options, makeDefElem(pstrdup("encoding"), pg::as_node(makeString(name)), -1));
    }
    return options;
}

PlannedStmt* make_statement(const CopyRequest& request, const Admission& admission) {
    const WritePlan& plan = admission.plan;
    const bool may_probe = std::ranges::none_of(
        admission.leaves, [](const LeafFacts& leaf) { return leaf.has_before_trigger || leaf.is_foreign; });
    ModifyTable* insert = makeNode(ModifyTable);
    insert->operation = CMD_INSERT;
    insert->canSetTag = true;
    insert->nominalRelation = 1;
    insert->resultRelations = lappend_int(NIL, 1);
    insert->fdwPrivLists = pg::list_of({NIL});
    outerPlan(insert) = CopyScan::make_plan(
        request.parser->rel, {RelationGetRelid(request.parser->rel), request.statement->attlist,
                              options_for_workers(request), reinterpret_cast<List*>(request.parser->whereClause),
                              static_cast<int>(plan.memory.chunk_bytes), may_probe, admission.target.numbered_column});

    PlannedStmt* statement = makeNode(PlannedStmt);
    statement->commandType = CMD_INSERT;
    statement->canSetTag = true;
    statement->planTree = &insert->plan;
    statement->rtable = request.names->p_rtable;
    PlannedWrite details;
    details.source = plan.source;
    details.known_large = true;
    put_node_under(insert, details);
    return statement;
}

// Without the executor's hooks and privilege check: to everyone else this statement is a COPY, and already checked.
// This follows standard_ExecutorStart() and the functions after it.
uint64 run(const CopyRequest& request, Admission* admission, Leader* leader) {
    PlannedStmt* statement = make_statement(request, *admission);
    EState* estate = CreateExecutorState();
    MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
    pg::init_range_table(estate, request.names);
    estate->es_plannedstmt = statement;
    estate->es_sourceText = request.names->p_sourcetext;
    estate->es_snapshot = GetActiveSnapshot();
    estate->es_output_cid = GetCurrentCommandId(true);
    AfterTriggerBeginQuery();

    PlanState* top = ExecInitNode(statement->planTree, estate, 0);
    InsertNode* node = InsertNode::below(top);
    node->attach(castNode(ModifyTableState, top));
    node->admission = admission;
    node->leader = leader;
    CopyScan* scan = CopyScan::Methods::state_of(node->child());
    node->source = scan->rows = pg::make<RowParser>(request.parser, request.input, scan->plan.filter,
                                                    scan->plan.may_probe, scan->plan.numbered_column, node->child());

    const ErrorsNameLines context(scan->plan.target, scan->rows);
    ExecProcNode(top);
    context.end();
    ExecShutdownNode(top);
    show_progress(scan->totals);
    request.input->finish();
    pg::announce_skipped_rows(request.parser, scan->totals.skipped);
    AfterTriggerEndQuery(estate);

    const uint64 rows = estate->es_processed;
    record_bulk_write(Command::Copy, admission->target.table, request.started_at, rows, node->report);
    remember_last_write(rows, &node->report);
    ExecEndNode(top);
    ExecResetTupleTable(estate->es_tupleTable, false);
    ExecCloseResultRelations(estate);
    ExecCloseRangeTableRelations(estate);
    MemoryContextSwitchTo(caller);
    FreeExecutorState(estate);
    return rows;
}

}  // namespace

std::optional<uint64> load_in_parallel(const CopyRequest& request, Blockers* blockers) {
    WriteRequest write{};
    write.target.table = RelationGetRelid(request.parser->rel);
    write.target.range_table_index = 1;
    write.target.insert_options = request.parser->opts.freeze ? TABLE_INSERT_FROZEN : 0;
    write.is_copy = write.known_large = true;

    Admission* admission = nullptr;
    if (workers_can_parse(request.parser)) {
        write.source = SourceKind::Partial;
        write.target.numbered_column = numbered_column_of(request.parser);
        write.code.source = code_of(request.parser, write.target.numbered_column);
        admission = admit(write);
    }
    // If the workers cannot parse, or the target needs its rows from one process, the leader parses for them.
    if (admission == nullptr) {
        write.source = SourceKind::Stock;
        write.target.numbered_column = InvalidAttrNumber;
        write.code.source = code_of(request.parser, InvalidAttrNumber);
        admission = admit(write);
    }
    Leader* leader = admission->blockers.force_fallback() ? nullptr : Leader::reserve(admission);
    if (leader == nullptr) {
        *blockers = admission->blockers;
        return std::nullopt;
    }
    return run(request, admission, leader);
}

}  // namespace braid::write
