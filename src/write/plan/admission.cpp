// Gathers the facts about a write from the catalogs and the session, and has a WritePlan decided from them.

#include "braid/write/plan/admission.hpp"

#include "braid/pg/catalog.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/settings.hpp"
#include "braid/write/plan/index_upkeep.hpp"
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

void add_facts_of_plan(PlannedStmt* statement, WriteFacts* facts) {
    facts->source_has_gather = has_gather(statement);
    facts->source_hash_bytes = shared_hash_bytes(statement);
    facts->source_tables = list_length(statement->rtable);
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

// A sub-query belongs to the leader's plan.
bool can_be_sent_to_writers(const List* policies) {
    return !pg::has_node(
        policies, [](Node* node) { return IsA(node, SubPlan) || IsA(node, AlternativeSubPlan) || IsA(node, Param); });
}

void check_conflicts(const Admission& admission, const TargetSurvey& survey, Blockers* blockers) {
    // Logical decoding pairs a speculative insert with the record that follows it, whoever wrote that.
    if (XLogLogicalInfoActive() && std::ranges::any_of(admission.leaves, &LeafFacts::is_logged)) {
        blockers->add("ON CONFLICT", "cannot be decoded from several writers, and wal_level is logical",
                      "Leave out the conflicting rows in the query.");
    }
    for (const Oid index : pg::each<Oid>(survey.leaders_indexes())) {
        if (is_constraint(index) && blockers->first_mention("conflict in an index of the leader's")) {
            blockers->add(
                "ON CONFLICT",
                psprintf("needs %s, which only the leader can search", pg::describe_object(RelationRelationId, index)),
                "Leave out the conflicting rows in the query.");
        }
    }
}

WriteFacts facts_of(const WriteRequest& request, TargetSurvey& survey, std::span<const LeafFacts> leaves) {
    const CodeNeeds source = survey.judge().check(request.code.source, CodePlace::Source);
    const CodeNeeds policies = survey.judge().check(request.code.policies, CodePlace::BeforeRow);
    survey.judge().check(request.code.after_row, CodePlace::AfterRow);

    WriteFacts facts{};
    facts.source = request.source;
    facts.is_copy = request.is_copy;
    facts.known_large = request.known_large;
    facts.skips_conflicts = request.skips_conflicts;
    facts.needs_stock_source = request.is_copy ? source.leader : source.leader_despite_labels;
    facts.keeps_order_on_disk = request.keeps_order_on_disk;
    facts.source_has_gather = request.keeps_stocks_gather;
    if (request.parallel_plan != nullptr) {
        add_facts_of_plan(request.parallel_plan, &facts);
    }
    facts.work = survey.work().with(request.work);
    facts.work.before_rows = facts.work.before_rows || source.leader_alone;
    if (policies.leader || !can_be_sent_to_writers(request.policies)) {
        facts.work.take_preparing();
    }
    facts.leaves = leaves;
    return facts;
}

}  // namespace

bool has_room_for(PlannedStmt* parallel_plan) {
    WriteFacts facts{};
    add_facts_of_plan(parallel_plan, &facts);
    const Resources resources = present_resources();
    return parallel_source_fits(facts, resources) && resources.shared_allowance >= kLeastSharedAllowance;
}

void check_session(Blockers* blockers) {
    if (IsInParallelMode() || !IsUnderPostmaster) {
        blockers->add("the session", "cannot start workers here", "Run the load from an ordinary connection.");
    }
}

Admission* admit(const WriteRequest& request) {
    auto* admission = pg::make<Admission>();
    admission->target = request.target;
    Blockers* blockers = &(admission->blockers = request.blockers);
    check_session(blockers);
    admission->code = pg::make<CodeGraph>(request.target.table);
    TargetSurvey survey(admission->code, blockers);
    admission->leaves = survey.survey(request.target.table);
    const WriteFacts facts = facts_of(request, survey, admission->leaves);
    if ((request.target.insert_options & TABLE_INSERT_FROZEN) != 0 && survey.judge().reads_target()) {
        blockers->add("FREEZE",
                      "shows earlier rows even to a STABLE function, and this load runs one that may read its table",
                      "Leave FREEZE out.");
    }
    if (request.skips_conflicts) {
        check_conflicts(*admission, survey, blockers);
    }

    const std::optional<WritePlan> plan = WritePlan::decide(facts, present_resources());
    if (!plan) {
        return nullptr;
    }
    admission->plan = *plan;
    admission->policies = nodeToString(plan->work.prepares_rows ? NIL : request.policies);
    return admission;
}

}  // namespace braid::write
