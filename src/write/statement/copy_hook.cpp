// Takes COPY FROM over from the server. The server makes its privilege checks in DoCopy(), which this bypasses, so
// they are all here too: a statement that one of them might refuse goes to the server, which refuses it.

#include "braid/write/statement/copy_hook.hpp"

#include <sys/stat.h>

#include "braid/pg/catalog.hpp"
#include "braid/pg/copy_compat.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/settings.hpp"
#include "braid/write/copy/copy_scan.hpp"
#include "braid/write/report/bulk_writes.hpp"
#include "braid/write/report/fallback_notice.hpp"
#include "braid/write/report/last_write.hpp"
#include "braid/write/statement/bulk_threshold.hpp"
#include "braid/write/statement/copy_load.hpp"

namespace braid::write {
namespace {

constexpr std::array<std::string_view, 15> kKnownOptions{
    "format",         "freeze",     "delimiter", "null",     "default",       "header",       "quote",      "escape",
    "force_not_null", "force_null", "encoding",  "on_error", "log_verbosity", "reject_limit", "force_quote"};

ProcessUtility_hook_type previous_utility = nullptr;

bool may_be_refused(const CopyStmt* statement) {
    const Oid needed_role = statement->is_program ? ROLE_PG_EXECUTE_SERVER_PROGRAM : ROLE_PG_READ_SERVER_FILES;
    return (statement->filename != nullptr && !has_privs_of_role(GetUserId(), needed_role)) || XactReadOnly ||
           IsInParallelMode() || RecoveryInProgress();
}

// Saves reading ahead. Only for a role that may read the server's files.
bool names_small_file(const CopyStmt* statement) {
    struct stat file {};
    return statement->filename != nullptr && !statement->is_program && stat(statement->filename, &file) == 0 &&
           S_ISREG(file.st_mode) && std::cmp_less(file.st_size, least_bulk_input());
}

void check_statement(const CopyStmt* statement, Blockers* blockers) {
    if (const std::optional<Blocker> order = preload_order_blocker()) {
        blockers->add(*order);
    }
    for (const DefElem* option : pg::each<const DefElem*>(statement->options)) {
        if (std::ranges::find(kKnownOptions, option->defname) == kKnownOptions.end()) {
            blockers->add(psprintf("option %s", quote_identifier(option->defname)), "is not known to pg_braid",
                          "Leave it out.");
        }
    }
}

// Only for a role that may read that setting.
const char* hint_for_preload_order() {
    List* libraries = NIL;
    SplitDirectoriesString(pstrdup(shared_preload_libraries_string), ',', &libraries);
    const char* line = "pg_braid";
    for (const char* library : pg::each<const char*>(libraries)) {
        if (strstr(library, "pg_braid") == nullptr) {
            line = psprintf(strchr(library, ',') != nullptr ? "%s, \"%s\"" : "%s, %s", line, library);
        }
    }
    return psprintf("Put pg_braid first, and restart the server: shared_preload_libraries = %s",
                    quote_literal_cstr(line));
}

// Empty if the server has rules of its own for the columns that it names.
std::optional<Node*> prepare_filter(ParseState* names, ParseNamespaceItem* item, Relation table, const Node* clause) {
    addNSItemToQuery(names, item, false, true, true);
    Node* filter = coerce_to_boolean(names, transformExpr(names, pg::copy_node(clause), EXPR_KIND_COPY_WHERE), "WHERE");
    assign_expr_collations(names, filter);
    Bitmapset* used = nullptr;
    pull_varattnos(filter, 1, &used);
    for (int member = -1; (member = bms_next_member(used, member)) >= 0;) {
        const int number = member + FirstLowInvalidHeapAttributeNumber;
        if (number <= 0 || TupleDescAttr(RelationGetDescr(table), number - 1)->attgenerated != '\0') {
            return std::nullopt;
        }
    }
    return pg::as_node(make_ands_implicit(expression_planner(reinterpret_cast<Expr*>(filter))));
}

bool may_freeze(Relation table) {
    InvalidateCatalogSnapshot();
    return table->rd_rel->relkind == RELKIND_RELATION && pg::has_new_file_in_this_subtransaction(table) &&
           ThereAreNoPriorRegisteredSnapshots() && ThereAreNoReadyPortals();
}

// A COPY that is not bulk has no reasons to report.
void record_stock_copy(Oid target, TimestampTz started_at, uint64 rows, bool is_bulk, const Blockers& blockers) {
    WriteReport report;
    report.fallback_reasons = is_bulk ? blockers.fallback_reasons() : NIL;
    report.has_announced_fallback = true;
    if (is_bulk) {
        record_bulk_write(Command::Copy, target, started_at, rows, report);
    }
    remember_last_write(rows, report.fallback_reasons != NIL ? &report : nullptr);
}

// The server's own loop, on what has been read ahead and on the rest.
uint64 load_on_stock(const CopyRequest& request) {
    parser_source = ByteSource::of(request.input);
    const uint64 rows = CopyFrom(request.parser);
    request.input->finish();
    return rows;
}

uint64 load(const CopyRequest& request) {
    Relation table = request.parser->rel;
    Blockers blockers;
    if ((!request.parser->opts.freeze || may_freeze(table)) && read_ahead_until_bulk(request.parser, request.input)) {
        if (const std::optional<uint64> rows = load_in_parallel(request, &blockers)) {
            return *rows;
        }
        announce_fallback(RelationGetRelid(table), blockers.fallback_reasons());
    }
    const uint64 rows = load_on_stock(request);
    record_stock_copy(RelationGetRelid(table), request.started_at, rows, blockers.force_fallback(), blockers);
    return rows;
}

// Returns nothing, with no input read, when the server should run the statement.
std::optional<uint64> try_copy(const CopyStmt* statement, ParseState* names, Blockers* blockers) {
    const TimestampTz started_at = GetCurrentTimestamp();
    Relation table = table_openrv(statement->relation, RowExclusiveLock);
    ParseNamespaceItem* item = addRangeTableEntryForRelation(names, table, RowExclusiveLock, nullptr, false, false);
    const std::optional<Node*> filter =
        statement->whereClause != nullptr ? prepare_filter(names, item, table, statement->whereClause) : nullptr;
    if (!filter) {
        blockers->add("the WHERE clause", "uses more than the columns of the input", "Name only those.");
    }
    if (table->rd_rel->relkind != RELKIND_RELATION && table->rd_rel->relkind != RELKIND_PARTITIONED_TABLE) {
        blockers->add(pg::describe_object(RelationRelationId, RelationGetRelid(table)), "is not an ordinary table",
                      "Load the tables that store its rows.");
    }
    if (blockers->force_fallback() || check_enable_rls(RelationGetRelid(table), InvalidOid, true) == RLS_ENABLED) {
        table_close(table, NoLock);
        return std::nullopt;
    }

    Bitmapset* columns = nullptr;
    for (const int number : pg::each<int>(CopyGetAttnums(RelationGetDescr(table), table, statement->attlist))) {
        columns = bms_add_member(columns, number - FirstLowInvalidHeapAttributeNumber);
    }
    pg::require_insert_privilege(names, item, columns);

    CopyFromState parser = BeginCopyFrom(names, table, filter.value_or(nullptr), statement->filename,
                                         statement->is_program, nullptr, statement->attlist, statement->options);
    const uint64 rows = load({statement, names, parser, pg::make<RawInput>(parser), started_at});
    EndCopyFrom(parser);
    table_close(table, NoLock);
    return rows;
}

// A trigger can run a COPY inside another, and catch its error.
std::optional<uint64> try_copy_in_own_scope(const CopyStmt* statement, ParseState* names, Blockers* blockers) {
    MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "braid copy", ALLOCSET_DEFAULT_SIZES);
    const ByteSource outer_source = parser_source;
    volatile int64 rows = -1;
    PG_TRY();
    {
        const std::optional<uint64> loaded =
            pg::in_context(memory, [&] { return try_copy(statement, names, blockers); });
        rows = loaded ? static_cast<int64>(*loaded) : -1;
    }
    PG_FINALLY();
    { parser_source = outer_source; }
    PG_END_TRY();
    if (rows < 0) {
        return std::nullopt;  // the blockers are in its memory
    }
    MemoryContextDelete(memory);
    return rows;
}

void process_utility(PlannedStmt* planned, const char* text, bool read_only_tree, ProcessUtilityContext context,
                     ParamListInfo parameters, QueryEnvironment* environment, DestReceiver* receiver,
                     QueryCompletion* completion) {
    const auto run_on_server = [&](QueryCompletion* result) {
        (previous_utility != nullptr ? previous_utility : standard_ProcessUtility)(
            planned, text, read_only_tree, context, parameters, environment, receiver, result);
    };
    if (!IsA(planned->utilityStmt, CopyStmt) || !castNode(CopyStmt, planned->utilityStmt)->is_from) {
        run_on_server(completion);
        return;
    }
    QueryCompletion unwanted{};
    completion = completion != nullptr ? completion : &unwanted;
    const CopyStmt* statement = castNode(CopyStmt, planned->utilityStmt);
    Blockers blockers;
    if (settings::enable_write && !may_be_refused(statement) && !names_small_file(statement)) {
        check_statement(statement, &blockers);
        ParseState* names = make_parsestate(nullptr);
        names->p_sourcetext = text;
        names->p_queryEnv = environment;
        if (const std::optional<uint64> rows =
                blockers.force_fallback() ? std::nullopt : try_copy_in_own_scope(statement, names, &blockers)) {
            SetQueryCompletion(completion, CMDTAG_COPY, *rows);
            CommandCounterIncrement();
            return;
        }
    }
    const TimestampTz started_at = GetCurrentTimestamp();
    // Beforehand, since a trigger can change the search path. The server looks the name up again, under its lock.
    const Oid target = RangeVarGetRelid(statement->relation, NoLock, true);
    run_on_server(completion);
    const bool is_bulk = (settings::force || completion->nprocessed >= kBulkRows) &&
                         (blockers.force_fallback() || !settings::enable_write);
    if (is_bulk && blockers.force_fallback()) {
        announce_fallback(target, blockers.fallback_reasons());
    }
    record_stock_copy(target, started_at, completion->nprocessed, is_bulk, blockers);
}

}  // namespace

std::optional<Blocker> preload_order_blocker() {
    if (previous_utility == nullptr) {
        return std::nullopt;
    }
    return Blocker{"another extension", "was loaded before pg_braid, and would not see a parallel COPY",
                   has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_SETTINGS)
                       ? hint_for_preload_order()
                       : "Put pg_braid first in shared_preload_libraries.",
                   false};
}

void install_copy_hook() {
    CopyScan::Methods::register_methods();
    previous_utility = std::exchange(ProcessUtility_hook, process_utility);
    if (previous_utility != nullptr && process_shared_preload_libraries_in_progress && !IsUnderPostmaster) {
        ereport(WARNING, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("pg_braid is loaded after another extension that watches COPY, so no COPY will be parallel"),
                errhint("%s", hint_for_preload_order()));
    }
}

}  // namespace braid::write
