// Gathers the facts about a write from the catalogs and the session, and has a WritePlan decided from them.

#include "braid/write/plan/admission.hpp"

#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/settings.hpp"
#include "braid/write/plan/target_survey.hpp"

namespace braid::write {
namespace {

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

Resources present_resources() {
    return {.writers = settings::writers(),
            .gather_workers = max_parallel_workers_per_gather,
            .routing = settings::write_routing(),
            .leader_participates = parallel_leader_participation,
            .forced = settings::force,
            .write_mem = settings::write_mem_bytes(),
            .shared_allowance = pg::shared_memory_allowance(),
            .buffer_cache_bytes = static_cast<size_t>(NBuffers) * BLCKSZ,
            .lock_table_size = int64{max_locks_per_xact} * MaxBackends};
}

WriteFacts facts_of(const WriteRequest& request, TargetSurvey& survey, std::span<const LeafFacts> leaves) {
    WriteFacts facts{};
    facts.source = request.source;
    facts.is_copy = request.is_copy;
    facts.known_large = request.known_large;
    facts.skips_conflicts = request.skips_conflicts;
    facts.reads_session_state = survey.judge().found_session_state();
    if (request.parallel_plan != nullptr) {
        facts.source_has_gather = has_gather(request.parallel_plan);
        facts.source_hash_bytes = shared_hash_bytes(request.parallel_plan);
        facts.source_tables = list_length(request.parallel_plan->rtable);
    }
    facts.work = survey.work();
    facts.work.before_rows = facts.work.before_rows || request.work.before_rows || survey.judge().found_sequence();
    facts.work.after_rows = facts.work.after_rows || request.work.after_rows;
    facts.leaves = leaves;
    return facts;
}

}  // namespace

void check_session(Blockers* blockers) {
    if (IsolationIsSerializable()) {
        blockers->add("the transaction", "is SERIALIZABLE, and the server would not count workers' writes as its own",
                      "Use REPEATABLE READ for the load.");
    }
    if (replorigin_session_origin != InvalidRepOriginId) {
        blockers->add("the session", "has a replication origin, which workers do not inherit",
                      "Call pg_replication_origin_session_reset() first.");
    }
    if (IsInParallelMode() || !IsUnderPostmaster) {
        blockers->add("the session", "cannot start workers here", "Run the load from an ordinary connection.");
    }
}

Admission* admit(const WriteRequest& request) {
    auto* admission = pg::make<Admission>();
    admission->target = request.target;
    Blockers* blockers = &(admission->blockers = request.blockers);
    check_session(blockers);
    TargetSurvey survey(blockers);
    admission->leaves = survey.survey(request.target.table);
    // The planner has already kept restricted code out of a partial source.
    survey.judge().check(request.code, RunsIn::Leader);
    survey.judge().check(request.row_code, RunsIn::BetweenRounds);
    if ((request.target.insert_options & TABLE_INSERT_FROZEN) != 0 && survey.judge().may_read_tables()) {
        blockers->add("FREEZE", "shows earlier rows even to a STABLE function, and this load runs one for each row",
                      "Leave FREEZE out.");
    }
    // Logical decoding pairs a speculative insert with the record that follows it, whoever wrote that.
    if (request.skips_conflicts && XLogLogicalInfoActive() &&
        std::ranges::any_of(admission->leaves, &LeafFacts::is_logged)) {
        blockers->add("ON CONFLICT", "cannot be decoded from several writers, and wal_level is logical",
                      "Leave out the conflicting rows in the query.");
    }

    const std::optional<WritePlan> plan =
        WritePlan::decide(facts_of(request, survey, admission->leaves), present_resources());
    if (!plan) {
        return nullptr;
    }
    admission->plan = *plan;
    return admission;
}

}  // namespace braid::write
