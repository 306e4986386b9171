// Finds the query of a CREATE TABLE AS, SELECT INTO, CREATE MATERIALIZED VIEW or REFRESH. The server runs the whole
// command, with its catalog work, privileges and event triggers. Only the plan is replaced, as the executor starts.

#include "braid/write/statement/new_table_hooks.hpp"

#include "braid/pg/catalog.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/unsafe/new_table_receiver.hpp"
#include "braid/settings.hpp"
#include "braid/write/statement/new_table_plan.hpp"

namespace braid::write {
namespace {

// The innermost utility statement, if it is one that fills a table.
struct Filling {
    const char* text;
    const IntoClause* into;      // null for a refresh
    const ExecuteStmt* execute;  // for AS EXECUTE
    // Otherwise, what the planner was given and what it made of that.
    Query* query = nullptr;
    const PlannedStmt* plan = nullptr;
    bool has_started = false;
};

Filling* filling = nullptr;
ProcessUtility_hook_type utility_before_filling = nullptr;
planner_hook_type planner_before_filling = nullptr;

std::optional<Filling> filling_by(const Node* statement, const char* text) {
    if (IsA(statement, ExplainStmt)) {
        statement = castNode(Query, reinterpret_cast<const ExplainStmt*>(statement)->query)->utilityStmt;
    }
    if (statement != nullptr && IsA(statement, CreateTableAsStmt)) {
        const auto* create = reinterpret_cast<const CreateTableAsStmt*>(statement);
        const Node* inner = castNode(Query, create->query)->utilityStmt;
        return Filling{text, create->into, reinterpret_cast<const ExecuteStmt*>(inner)};
    }
    if (statement != nullptr && IsA(statement, RefreshMatViewStmt)) {
        return Filling{text, nullptr, nullptr};
    }
    return std::nullopt;
}

void note_filling(PlannedStmt* planned, const char* text, bool read_only_tree, ProcessUtilityContext context,
                  ParamListInfo parameters, QueryEnvironment* environment, DestReceiver* receiver,
                  QueryCompletion* completion) {
    std::optional<Filling> own = settings::enable_write ? filling_by(planned->utilityStmt, text) : std::nullopt;
    Filling* const outer = std::exchange(filling, own ? &*own : nullptr);
    PG_TRY();
    { utility_before_filling(planned, text, read_only_tree, context, parameters, environment, receiver, completion); }
    PG_FINALLY();
    { filling = outer; }
    PG_END_TRY();
}

// Event triggers and functions plan queries too, but each with a text of its own.
PlannedStmt* note_query(Query* query, const char* text, int options, ParamListInfo parameters) {
    if (filling == nullptr || text != filling->text || filling->query != nullptr) {
        return planner_before_filling(query, text, options, parameters);
    }
    filling->query = pg::copy_node(query);  // the planner scribbles on it
    PlannedStmt* plan = planner_before_filling(query, text, options, parameters);
    filling->plan = plan;
    return plan;
}

// Null unless `query` is the one that fills the table.
Query* tree_of(const QueryDesc* query) {
    if (filling->execute == nullptr) {
        return query->plannedstmt == filling->plan ? filling->query : nullptr;
    }
    const PreparedStatement* prepared = FetchPreparedStatement(filling->execute->name, false);
    const bool is_that = prepared != nullptr && list_length(prepared->plansource->query_list) == 1 &&
                         strcmp(query->sourceText, prepared->plansource->query_string) == 0;
    return is_that ? pg::copy_node(linitial_node(Query, prepared->plansource->query_list)) : nullptr;
}

FutureTable table_for(const QueryDesc* query) {
    if (query->dest->mydest == DestTransientRel) {
        const Oid table = pg::table_of(query->dest).oid;
        return {get_rel_persistence(table) == RELPERSISTENCE_TEMP, pg::access_method_of(table) == HEAP_TABLE_AM_OID};
    }
    const IntoClause* into = filling->into;
    bool is_ordinary =
        strcmp(into->accessMethod != nullptr ? into->accessMethod : default_table_access_method, "heap") == 0;
    for (const DefElem* option : pg::each<const DefElem*>(into->options)) {
        is_ordinary = is_ordinary && strcmp(option->defname, "user_catalog_table") != 0;
    }
    return {
        into->rel->relpersistence == RELPERSISTENCE_TEMP || isTempNamespace(RangeVarGetCreationNamespace(into->rel)),
        is_ordinary};
}

}  // namespace

std::optional<NewTableNode::Details> plan_if_it_fills_a_table(QueryDesc* query, int flags) {
    if (filling == nullptr || filling->has_started || query->operation != CMD_SELECT ||
        (flags & EXEC_FLAG_WITH_NO_DATA) != 0) {
        return std::nullopt;
    }
    Query* tree = tree_of(query);
    if (tree == nullptr) {
        return std::nullopt;
    }
    filling->has_started = true;
    return plan_new_table(query,
                          {planner_before_filling, tree, query->sourceText, CURSOR_OPT_PARALLEL_OK, query->params},
                          table_for(query));
}

// pg_braid's other hooks are in place by now.
void install_new_table_hooks() {
    utility_before_filling = std::exchange(ProcessUtility_hook, note_filling);
    planner_before_filling = std::exchange(planner_hook, note_query);
    Assert(utility_before_filling != nullptr && planner_before_filling != nullptr);
}

}  // namespace braid::write
