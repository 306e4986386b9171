#include "braid/pg/catalog.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/settings.hpp"
#include "braid/write/insert_node.hpp"

namespace braid::write {
namespace {

void check_statement(const PlannedStmt* statement, const InsertPlan& plan, Blockers* blockers) {
    const auto* insert = castNode(ModifyTable, statement->planTree);
    if (insert->onConflictAction == ONCONFLICT_UPDATE) {
        blockers->add("ON CONFLICT DO UPDATE", "updates rows, which parallel mode forbids",
                      "Update the existing rows first, then insert with ON CONFLICT DO NOTHING.");
    }
    if (std::cmp_greater(list_length(insert->arbiterIndexes), kMostArbiters)) {
        blockers->add("ON CONFLICT", psprintf("matches more than %zu indexes", kMostArbiters),
                      "Name one with ON CONFLICT ON CONSTRAINT.");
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

// What the statement itself leaves to the leader.
void add_statement_work(const ModifyTable* insert, LeaderWork* work) {
    work->after_rows = work->after_rows || insert->returningLists != NIL;
    work->keeps_order = work->keeps_order || insert->onConflictAction != ONCONFLICT_NONE;
    for (const List* options : pg::each<const List*>(insert->withCheckOptionLists)) {
        for (const WithCheckOption* option : pg::each<const WithCheckOption*>(options)) {
            (option->kind == WCO_VIEW_CHECK ? work->after_rows : work->before_rows) = true;
        }
    }
}

// Logical decoding pairs a speculative insert with the record that follows it, whoever wrote that.
void prepare_for_conflicts(std::span<LeafFacts> leaves, Blockers* blockers) {
    bool is_decodable = false;
    for (LeafFacts& leaf : leaves) {
        leaf.access = policy::Access::OneWriter;
        leaf.may_index_late = false;
        is_decodable = is_decodable || (XLogLogicalInfoActive() && leaf.is_logged);
    }
    if (is_decodable) {
        blockers->add("ON CONFLICT", "cannot be decoded from several writers, and wal_level is logical",
                      "Leave out the conflicting rows in the query.");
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

bool has_gather(PlannedStmt* statement) {
    bool found = false;
    pg::visit_plans(statement, [&](Plan** place) { found = found || IsA(*place, Gather) || IsA(*place, GatherMerge); });
    return found;
}

// Each worker of a parallel source takes its own lock on every table in the plan, where stock takes one.
bool would_crowd_lock_table(const PlannedStmt* statement) {
    const int64 processes = std::max(settings::writers(), max_parallel_workers_per_gather + 1);
    return list_length(statement->rtable) * processes > int64{max_locks_per_xact} * MaxBackends / 2;
}

}  // namespace

Admission* Admission::decide(PlannedStmt* statement, const InsertPlan& plan, bool reserve) {
    const auto* insert = castNode(ModifyTable, statement->planTree);
    const Index target_index = linitial_int(insert->resultRelations);
    LoadRequest request{.target = rt_fetch(target_index, statement->rtable)->relid,
                        .target_index = target_index,
                        .partial_source = plan.source == SourceKind::Partial,
                        .source_has_gather = plan.source != SourceKind::Stock && has_gather(statement),
                        .is_copy = plan.is_copy,
                        .known_large = plan.known_large,
                        .source_bytes = shared_hash_bytes(statement) + plan.source_buffer_bytes,
                        .insert_options = plan.insert_options,
                        .work = {},
                        .skips_conflicts = insert->onConflictAction == ONCONFLICT_NOTHING,
                        .arbiters = insert->arbiterIndexes};
    if (plan.source != SourceKind::Stock && !plan.is_copy &&
        (request.source_bytes > 2 * pg::shared_memory_allowance() || would_crowd_lock_table(statement))) {
        return nullptr;
    }
    auto* admission = pg::make<Admission>();
    Blockers* blockers = &admission->blockers;
    TargetSurvey survey(blockers);

    check_session(blockers);
    check_statement(statement, plan, blockers);
    const std::span<LeafFacts> leaves = survey.survey(request.target);
    // The planner has already kept restricted code out of a partial source.
    survey.judge().check(plan.code, RunsIn::Leader);
    survey.judge().check(plan.row_code, RunsIn::BetweenRounds);
    if ((plan.insert_options & TABLE_INSERT_FROZEN) != 0 && survey.judge().may_read_tables()) {
        blockers->add("FREEZE", "shows earlier rows even to a STABLE function, and this load runs one for each row",
                      "Leave FREEZE out.");
    }
    if (request.skips_conflicts) {
        prepare_for_conflicts(leaves, blockers);
    }
    request.work = survey.work();
    request.work.before_rows = request.work.before_rows || survey.judge().found_sequence();
    add_statement_work(insert, &request.work);

    // A round cannot end in the middle of a parallel plan. BRIN counts on an order that only one producer keeps.
    if ((plan.source != SourceKind::Stock && (request.work.needs_rounds() || survey.judge().found_session_state())) ||
        (request.partial_source && std::ranges::any_of(leaves, &LeafFacts::has_brin_index))) {
        return nullptr;
    }
    if (reserve && !blockers->force_fallback()) {
        admission->load = Load::reserve(request, leaves, blockers);
    }
    return admission;
}

}  // namespace braid::write
