#include "braid/backfill/action.hpp"

#include "braid/backfill/key_walker.hpp"
#include "braid/backfill/mirror.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/settings.hpp"

namespace braid::backfill {
namespace {

// From here on, a copy is planned to store its rows in batches. From the next, the whole pipeline repays its setting
// up.
constexpr double kRowsWorthBatching = 500;
constexpr double kRowsWorthPipeline = 4000;

const char* copy_statement(const Stream& stream) {
    const char* columns = column_list(copied_columns(stream));
    return psprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %s FROM batch", qualified_name(stream.target),
                    columns, columns);
}

// The lock keeps a row from changing until its copy is committed, and gives the latest version of one that has changed
// since the batch was read. The mirror's trigger may have stored that already.
const char* mirror_statement(const Stream& stream, const Source& source) {
    const List* columns = copied_columns(stream);
    const List* identity = mirror_identity(stream.source, stream.target);
    if (identity == NIL) {
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("%s and %s no longer share a unique key", source.name(), qualified_name(stream.target)));
    }
    const List* key = source.key_columns();
    return psprintf(
        "INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %s FROM %s s WHERE s.%s BETWEEN $1 AND $2 "
        "AND (%s) IN (SELECT %s FROM batch) FOR SHARE OF s ON CONFLICT (%s) DO NOTHING",
        qualified_name(stream.target), column_list(columns), column_list(columns, "s."), source.name(),
        quote_identifier(source.key().front().name), column_list(key, "s."), column_list(key), column_list(identity));
}

bool reads_batch(Query* query) {
    bool found = false;
    pg::visit_nodes(pg::as_node(query), [&](Node* node) {
        for (const RangeTblEntry* entry :
             pg::each<RangeTblEntry*>(IsA(node, Query) ? castNode(Query, node)->rtable : NIL)) {
            found = found || entry->rtekind == RTE_NAMEDTUPLESTORE;
        }
        return true;
    });
    return found;
}

// Positions in an error would otherwise be taken for places in the caller's own query.
void point_into_statement(void* statement) {
    if (const int position = geterrposition(); position > 0) {
        errposition(0);
        internalerrposition(position);
        internalerrquery(static_cast<const char*>(statement));
    }
}

Query* analyze(const char* statement, EphemeralNamedRelation batch, Oid key_type) {
    ErrorContextCallback context{error_context_stack, point_into_statement, const_cast<char*>(statement)};
    error_context_stack = &context;
    QueryEnvironment* environment = create_queryEnv();
    register_ENR(environment, batch);
    const List* parsed = pg_parse_query(statement);
    const std::array types{key_type, key_type};
    Query* query = list_length(parsed) == 1 ? parse_analyze_fixedparams(linitial_node(RawStmt, parsed), statement,
                                                                        types.data(), types.size(), environment)
                                            : nullptr;
    error_context_stack = context.previous;
    return query;
}

void check_statement(Query* query) {
    if (query == nullptr || query->commandType == CMD_UTILITY) {
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                errmsg("statement must be one INSERT, UPDATE, DELETE, MERGE or SELECT"));
    }
    if (!reads_batch(query)) {
        ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("statement does not read from \"batch\""),
                errdetail("It would do the same work again for every batch."));
    }
    if (isQueryUsingTempRelation(query)) {
        ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE), errmsg("a backfill cannot use a temporary table"),
                errdetail("It runs in other sessions."));
    }
}

int16 trigger_events_of(const Query* query) {
    const auto event = [](CmdType command) {
        return command == CMD_INSERT ? TRIGGER_TYPE_INSERT : command == CMD_UPDATE ? TRIGGER_TYPE_UPDATE : 0;
    };
    int events = event(query->commandType);
    if (query->onConflict != nullptr && query->onConflict->action == ONCONFLICT_UPDATE) {
        events |= TRIGGER_TYPE_UPDATE;
    }
    for (const MergeAction* action : pg::each<MergeAction*>(query->mergeActionList)) {
        events |= event(action->commandType);
    }
    return static_cast<int16>(events);
}

}  // namespace

List* copied_columns(const Stream& stream) {
    Relation source = table_open(stream.source, AccessShareLock);
    Relation target = try_table_open(stream.target, AccessShareLock);
    if (target == nullptr) {
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
                errmsg("the target table of %s was dropped", qualified_name(stream.source)));
    }
    List* names = NIL;
    for (int i = 0; i < RelationGetNumberOfAttributes(source); ++i) {
        const FormData_pg_attribute* column = TupleDescAttr(RelationGetDescr(source), i);
        if (column->attisdropped) {
            continue;
        }
        const char* name = NameStr(column->attname);
        const AttrNumber number = get_attnum(stream.target, name);
        if (number <= 0) {
            ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
                    errmsg("column \"%s\" of %s does not exist in %s", name, qualified_name(stream.source),
                           qualified_name(stream.target)),
                    errhint("Add the column, or give the stream a statement that leaves it out."));
        }
        if (TupleDescAttr(RelationGetDescr(target), number - 1)->attgenerated == '\0') {
            names = lappend(names, pstrdup(name));
        }
    }
    table_close(target, NoLock);
    table_close(source, NoLock);
    return names;
}

Action::Action(const Stream& stream, const Source& source)
    : sql_(stream.statement != nullptr ? pstrdup(stream.statement)
           : stream.is_mirror          ? mirror_statement(stream, source)
                                       : copy_statement(stream)),
      first_key_(source.key().front()),
      is_plain_copy_(stream.statement == nullptr && !stream.is_mirror) {
    EphemeralNamedRelation batch = source.empty_batch();
    Query* query = analyze(sql_, batch, first_key_.type);
    tuplestore_end(rows_of(batch));
    check_statement(query);
    target_ = query->resultRelation > 0 ? rt_fetch(query->resultRelation, query->rtable)->relid : InvalidOid;
    trigger_events_ = trigger_events_of(query);
    only_inserts_ = query->commandType == CMD_INSERT && !TRIGGER_FOR_UPDATE(trigger_events_);
    reads_parameters_ = pg::has_node(query, [](Node* node) { return IsA(node, Param); });
}

// By the operator that BETWEEN will find, which need not be the index's.
ParamListInfo Action::lowest_and_highest(EphemeralNamedRelation batch) const {
    const Oid less =
        compatible_oper_opid(list_make1(makeString(pstrdup("<"))), first_key_.type, first_key_.type, false);
    FmgrInfo is_less;
    fmgr_info(get_opcode(less), &is_less);
    const int position = SPI_fnumber(batch->md.tupdesc, first_key_.name);
    const FormData_pg_attribute* column = TupleDescAttr(batch->md.tupdesc, position - 1);
    std::array<pg::Value, 2> ends{{{first_key_.type, 0, true}, {first_key_.type, 0, true}}};
    for_each_row(batch, [&](TupleTableSlot* row) {
        bool is_null = false;
        const Datum value = slot_getattr(row, position, &is_null);
        for (size_t end = 0; end < ends.size() && !is_null; ++end) {
            const std::array pair{value, ends[end].datum};
            if (ends[end].is_null ||
                DatumGetBool(FunctionCall2Coll(&is_less, first_key_.column_collation, pair[end], pair[1 - end]))) {
                ends[end] = {first_key_.type, datumCopy(value, column->attbyval, column->attlen)};
            }
        }
    });
    return pg::make_parameters(ends);
}

int64 Action::run(EphemeralNamedRelation batch) {
    SPIExecuteOptions options{};
    options.dest = None_Receiver;
    options.params = reads_parameters_ ? lowest_and_highest(batch) : nullptr;
    SPI_connect();
    SPI_register_relation(batch);
    settings::expects_bulk_loads = batch->md.enrtuples >= kRowsWorthPipeline;
    const bool keeps_plan = is_plain_copy_ && batch->md.enrtuples >= kRowsWorthBatching;
    SPIPlanPtr& plan = settings::expects_bulk_loads ? pipeline_plan_ : plan_;
    if (keeps_plan && plan == nullptr) {
        plan = pg::prepare_for(GetMemoryChunkContext(const_cast<char*>(sql_)), sql_, {});
    }
    const int result = keeps_plan ? SPI_execute_plan_extended(plan, &options) : SPI_execute_extended(sql_, &options);
    if (result < 0) {
        ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                errmsg("a backfill cannot run this statement: %s", SPI_result_code_string(result)));
    }
    const auto rows = static_cast<int64>(SPI_processed);
    SPI_finish();
    return rows;
}

}  // namespace braid::backfill
