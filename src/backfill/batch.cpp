#include "braid/backfill/batch.hpp"

#include "braid/pg/nodes.hpp"

namespace braid::backfill {
namespace {

// A source column with no place in the target is an error, because its data would be lost.
const char* copy_statement(const Source& source, TupleDesc batch, Oid target) {
    Relation table = try_table_open(target, RowExclusiveLock);
    if (table == nullptr) {
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE), errmsg("the target table of %s was dropped", source.name()));
    }
    StringInfo columns = makeStringInfo();
    for (int i = 0; i < batch->natts; ++i) {
        const char* name = NameStr(TupleDescAttr(batch, i)->attname);
        const AttrNumber number = get_attnum(target, name);
        if (number <= 0) {
            ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
                    errmsg("column \"%s\" of %s does not exist in %s", name, source.name(), qualified_name(target)),
                    errhint("Add the column, or give the stream a statement that leaves it out."));
        }
        if (TupleDescAttr(RelationGetDescr(table), number - 1)->attgenerated == '\0') {
            appendStringInfo(columns, "%s%s", columns->len > 0 ? ", " : "", quote_identifier(name));
        }
    }
    table_close(table, NoLock);
    return psprintf("INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %s FROM batch", qualified_name(target),
                    columns->data, columns->data);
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

Query* analyze(const char* statement, EphemeralNamedRelation batch) {
    ErrorContextCallback context{error_context_stack, point_into_statement, const_cast<char*>(statement)};
    error_context_stack = &context;
    QueryEnvironment* environment = create_queryEnv();
    register_ENR(environment, batch);
    const List* parsed = pg_parse_query(statement);
    Query* query = list_length(parsed) == 1
                       ? parse_analyze_fixedparams(linitial_node(RawStmt, parsed), statement, nullptr, 0, environment)
                       : nullptr;
    error_context_stack = context.previous;
    return query;
}

}  // namespace

Oid check_action(const Source& source, Oid target, const char* statement) {
    EphemeralNamedRelation batch = source.read(std::nullopt);
    Query* query = analyze(statement != nullptr ? statement : copy_statement(source, batch->md.tupdesc, target), batch);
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
    return query->resultRelation > 0 ? rt_fetch(query->resultRelation, query->rtable)->relid : InvalidOid;
}

void run_batch(const Stream& stream, int slot, std::optional<KeyRange>* range) {
    Assert(!IsolationUsesXactSnapshot());
    // The row lock makes the batch this worker's, and ends with the transaction however that ends.
    static StoreQuery take(R"(
        SELECT after_key, up_to_key FROM braid.backfill_batches
        WHERE job = $1 AND stream = $2 AND slot = $3 AND pending FOR UPDATE SKIP LOCKED)");
    static StoreQuery finish(R"(
        UPDATE braid.backfill_batches SET pending = false, rows_done = rows_done + $4
        WHERE job = $1 AND stream = $2 AND slot = $3)");
    const std::span<pg::Row> taken = take({stream.job, stream.number, slot});
    if (taken.empty()) {
        return;
    }
    *range = KeyRange{taken.front().strings("after_key"), taken.front().strings("up_to_key")};

    const Source source = Source::reopen(stream);
    // Its values may point into the source's TOAST table. The transaction's first snapshot keeps those from VACUUM.
    EphemeralNamedRelation batch = source.read(*range);
    const auto rows = static_cast<int64>(batch->md.enrtuples);
    if (rows > 0) {
        SPIExecuteOptions options{};
        options.dest = None_Receiver;
        const char* statement =
            stream.statement != nullptr ? stream.statement : copy_statement(source, batch->md.tupdesc, stream.target);
        SPI_connect();
        SPI_register_relation(batch);
        if (const int result = SPI_execute_extended(statement, &options); result < 0) {
            ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
                    errmsg("a backfill cannot run this statement: %s", SPI_result_code_string(result)));
        }
        SPI_finish();
    }
    tuplestore_end(static_cast<Tuplestorestate*>(batch->reldata));
    finish({stream.job, stream.number, slot, rows});
}

}  // namespace braid::backfill
