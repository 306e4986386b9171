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

// Leaves in `change` what the writers are to do, and in `facts` what the leader is.
void check_change(ChangeRecipe* change, bool policies_need_leader, const WriteRequest& request, TargetSurvey& survey,
                  WriteFacts* facts, Blockers* blockers) {
    const char* clause = change->operation == CMD_INSERT ? "ON CONFLICT" : "a WHEN clause";
    facts->applier = change->operation == CMD_INSERT ? ApplierKind::Conflicts : ApplierKind::Modify;
    if (survey.judge().check(request.code.changes, CodePlace::RowCheck).leader) {
        blockers->add(clause, kNeedsLeaderInChange, "Have the statement's source compute that value.");
    }
    if (!can_be_sent_to_writers(pg::list_of({change->matched, change->only_in_target, change->join_condition}))) {
        blockers->add(clause, "has a sub-query for rows that exist", "Move it into the statement's source.");
    }
    if (!can_be_sent_to_writers(change->only_in_source)) {
        facts->work.before_rows = true;
        change->only_in_source = NIL;
    }
    if (change->policies != NIL && (policies_need_leader || !can_be_sent_to_writers(change->policies))) {
        // An UPDATE's policies only check its new rows, which can wait until those are stored.
        if (change->operation != CMD_UPDATE) {
            blockers->add("a policy", "has a sub-query or code that needs the leader, for rows that exist",
                          "Write the statement as an UPDATE and an INSERT.");
        }
        facts->work.after_rows = facts->work.checks_updates_afterwards = true;
        change->policies = NIL;
    }
    if (facts->work.checks_rows && request.events.updates && !blockers->force_fallback()) {
        blockers->add("a partition key", kNeedsLeaderInChange, kSimplifyIt);
    }
    for (const Oid index : pg::each<Oid>(survey.leaders_indexes())) {
        if (is_constraint(index) && blockers->first_mention("key in an index of the leader's")) {
            blockers->add(pg::describe_relation(index), "is a constraint that only the leader can check",
                          "Use an index with built-in functions and access method.");
        }
    }
}

// Each write runs a round at a time, so none may meet another's rows, nor run code that could tell.
void check_other_writes(const WriteRequest& request, const LeaderWork& own_work, const List* all_targets,
                        Blockers* blockers) {
    const List* own_tables = find_all_inheritors(request.target.table, NoLock, nullptr);
    for (const OtherWrite* other : pg::each<const OtherWrite*>(request.other_writes)) {
        if (list_member_oid(own_tables, other->target) ||
            list_member_oid(find_all_inheritors(other->target, NoLock, nullptr), request.target.table)) {
            blockers->add(pg::describe_relation(other->target), "is written by two parts of the statement",
                          "Run them as statements of their own.");
            continue;
        }
        CodeGraph code(other->target, all_targets);
        Blockers its_blockers;
        TargetSurvey its_survey(&code, &its_blockers, other->events);
        its_survey.survey(other->target);
        // They would fire before the checks of rows that were read ahead of them, and on stock after those.
        if (its_survey.work().after_triggers && other->events.changes_rows() &&
            (own_work.plain_keys || own_work.other_keys)) {
            blockers->add(
                pg::describe_relation(other->target),
                "is changed by the same statement, and its triggers or keys could change what a foreign key refers to",
                "Run them as statements of their own.");
        }
        for (const Blocker* blocker : pg::each<const Blocker*>(its_blockers.all())) {
            if (!blocker->only_narrows) {
                blockers->add(*blocker);
            }
        }
    }
}

WriteFacts facts_of(const WriteRequest& request, TargetSurvey& survey, Admission* admission) {
    const CodeNeeds source = survey.judge().check(request.code.source, CodePlace::Source);
    const CodeNeeds policies = survey.judge().check(request.code.policies, CodePlace::BeforeRow);
    survey.judge().check(request.code.after_row, CodePlace::AfterRow);

    WriteFacts facts{};
    facts.source = request.source;
    facts.is_copy = request.is_copy;
    facts.known_large = request.known_large;
    facts.events = request.events;
    facts.is_serializable = IsolationIsSerializable();
    facts.numbers_rows = request.target.numbered_column != InvalidAttrNumber;
    facts.needs_stock_source =
        request.is_copy || request.change || facts.numbers_rows ? source.leader : source.leader_despite_labels;
    facts.keeps_order_on_disk = request.keeps_order_on_disk;
    facts.source_has_gather = request.keeps_stocks_gather;
    if (request.parallel_plan != nullptr) {
        add_facts_of_plan(request.parallel_plan, &facts);
    }
    facts.work = survey.work().with(request.work);
    if (source.leader_alone) {
        (source.only_for_sequences ? facts.work.draws_from_sequences : facts.work.before_rows) = true;
    }
    if (request.policies != NIL && (policies.leader || !can_be_sent_to_writers(request.policies))) {
        facts.work.take_preparing();
    }
    if (std::optional<ChangeRecipe> change = request.change) {
        check_change(&*change, policies.leader, request, survey, &facts, &admission->blockers);
        admission->change = change->to_text();
    }
    facts.runs_interpreted_code = admission->code->interpreted_functions() != NIL;
    facts.leaves = admission->leaves;
    return facts;
}

}  // namespace

bool has_room_for(PlannedStmt* parallel_plan) {
    WriteFacts facts{};
    add_facts_of_plan(parallel_plan, &facts);
    const Resources resources = present_resources();
    return parallel_source_fits(facts, resources) && resources.shared_allowance >= kLeastSharedAllowance;
}

void check_session(RowEvents events, Blockers* blockers) {
    // A worker cannot tell that it is in a subtransaction, and would drop a read lock that a rollback must leave.
    if (events.changes_rows() && IsolationIsSerializable()) {
        blockers->add("SERIALIZABLE", "does not allow workers to change rows",
                      "Use REPEATABLE READ for this statement.");
    }
    if (IsInParallelMode() || !IsUnderPostmaster) {
        blockers->add("the session", "cannot start workers here", "Run the load from an ordinary connection.");
    }
}

Admission* admit(const WriteRequest& request) {
    auto* admission = pg::make<Admission>();
    admission->target = request.target;
    Blockers* blockers = &(admission->blockers = request.blockers);
    check_session(request.events, blockers);
    List* all_targets = lappend_oid(NIL, request.target.table);
    for (const OtherWrite* other : pg::each<const OtherWrite*>(request.other_writes)) {
        all_targets = lappend_oid(all_targets, other->target);
    }

    admission->change = "";
    admission->code = pg::make<CodeGraph>(request.target.table, all_targets);
    TargetSurvey survey(admission->code, blockers, request.events);
    admission->leaves = survey.survey(request.target.table);
    check_other_writes(request, survey.work(), all_targets, blockers);
    const WriteFacts facts = facts_of(request, survey, admission);
    if ((request.target.insert_options & TABLE_INSERT_FROZEN) != 0 && survey.judge().reads_target()) {
        blockers->add("FREEZE",
                      "shows earlier rows even to a STABLE function, and this load runs one that may read its table",
                      "Leave FREEZE out.");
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
