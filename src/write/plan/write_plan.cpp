#include "braid/write/plan/write_plan.hpp"

#include <algorithm>
#include <cassert>
#include <cstdio>

namespace braid::write {
namespace {

using policy::Access;
using policy::LeaderRole;

// A round cannot end in the middle of a parallel plan. BRIN counts on an order that only one producer keeps.
bool can_use_source(const WriteFacts& facts, const LeaderWork& work, const Resources& resources) {
    return facts.source == SourceKind::Stock || (!work.needs_rounds() && !work.draws_from_sequences &&
                                                 !facts.needs_stock_source && parallel_source_fits(facts, resources) &&
                                                 !(facts.source == SourceKind::Partial && facts.events.inserts &&
                                                   facts.any_leaf(&LeafFacts::has_brin_index)));
}

WhyOneWriter why_one_writer_for(const WriteFacts& facts, const Resources& resources) {
    if (facts.any_leaf(&LeafFacts::is_temporary)) {
        return WhyOneWriter::TemporaryTable;  // whose buffers no worker can reach
    }
    if (resources.writers == 1) {
        return WhyOneWriter::Settings;
    }
    return resources.shared_allowance < kLeastSharedAllowance ? WhyOneWriter::SharedMemory : WhyOneWriter::HasMore;
}

LeaderRole leader_role_for(SourceKind source, const Resources& resources) {
    if (resources.forced || !resources.leader_participates) {
        return LeaderRole::Abstain;
    }
    // A sole producer that owned a lane would write all its batches itself, and no queue would ever call for help.
    return source == SourceKind::Partial ? LeaderRole::Owner : LeaderRole::Helper;
}

// More shards than writers even the work out. Among many leaves they would make the batches small.
int shards_for(int writers, size_t leaves) {
    constexpr size_t kManyLeaves = 64;
    return writers == 1 || leaves > kManyLeaves ? writers : 2 * writers;
}

WorkerStart worker_start_for(const WritePlan& plan, bool known_large) {
    if (plan.routing == policy::Routing::Pinned || plan.leader_role == LeaderRole::Abstain) {
        return WorkerStart::Together;
    }
    return known_large || plan.source == SourceKind::Partial ? WorkerStart::AtOnce : WorkerStart::WhenBehind;
}

}  // namespace

bool parallel_source_fits(const WriteFacts& facts, const Resources& resources) {
    const int64_t processes = std::max(resources.writers, resources.gather_workers + 1);
    return facts.source_hash_bytes <= 2 * resources.shared_allowance &&
           facts.source_tables * processes <= resources.lock_table_size / 2;
}

std::optional<WritePlan> WritePlan::decide(const WriteFacts& facts, const Resources& resources) {
    assert(resources.writers >= 1 && resources.writers <= policy::kMaxWriters);
    assert(facts.source != SourceKind::Stock || !facts.source_has_gather);
    assert(facts.source != SourceKind::Partial || !facts.keeps_order_on_disk);
    WritePlan plan{};
    plan.work = facts.work;
    plan.events = facts.events;
    const bool is_load = facts.applier == ApplierKind::Append;
    plan.applier = is_load && facts.any_leaf(&LeafFacts::has_private_file) ? ApplierKind::Pages : facts.applier;
    plan.loosest_access = facts.keeps_order_on_disk ? Access::OneWriter : Access::Shared;
    plan.builds_reload_indexes = is_load;
    plan.keeps_command_unused = is_load || facts.runs_interpreted_code;
    // A user's trigger could delete a parent row before stock checks the key. SERIALIZABLE needs the query's read
    // locks.
    plan.writers_check_keys = is_load && facts.work.plain_keys && !facts.work.other_keys &&
                              !facts.work.after_triggers && !facts.is_serializable;
    plan.work.after_rows =
        facts.work.after_rows || ((facts.work.plain_keys || facts.work.other_keys) && !plan.writers_check_keys);
    plan.work.before_rows = facts.work.before_rows || (facts.work.draws_from_sequences && !is_load);
    if (facts.applier == ApplierKind::Conflicts) {
        // Rows with one key must meet in one lane, in the order of the source. A BEFORE trigger can change the key.
        plan.work.keeps_order = true;
        if (facts.any_leaf(&LeafFacts::has_before_trigger)) {
            plan.work.take_preparing();
        }
    }
    if (!can_use_source(facts, plan.work, resources)) {
        return std::nullopt;
    }
    plan.source = facts.source;
    plan.source_has_gather = facts.source_has_gather;
    plan.why_one_writer = why_one_writer_for(facts, resources);
    plan.writers = plan.why_one_writer == WhyOneWriter::HasMore ? resources.writers : 1;
    if (facts.keeps_order_on_disk) {
        plan.writers = std::min(plan.writers, 2);  // one reads and one writes
    }
    plan.shards = is_load ? 0 : shards_for(plan.writers, facts.leaves.size());
    plan.routing = resources.routing;
    plan.leader_role = leader_role_for(plan.source, resources);
    plan.leader_reads = resources.leader_participates;
    plan.worker_start = worker_start_for(plan, facts.known_large);
    plan.memory = MemoryShares::of(plan, facts, resources);
    return plan;
}

Access WritePlan::access_to(const LeafFacts& leaf) const {
    const bool leader_extends = leaf.is_extended_without_lock && !builds_pages_of(leaf);
    return std::max({leaf.access, loosest_access, leader_extends ? Access::LeaderAlone : Access::Shared});
}

WritePlan::Description WritePlan::describe() const {
    constexpr std::array kSources{"stock", "gathered", "partial"};
    constexpr std::array kAppliers{"append", "pages", "modify", "conflicts"};
    constexpr std::array kStarts{"when behind", "at once", "together"};
    Description text{};
    snprintf(text.data(), text.size(), "%s source, %s, %d writers that start %s%s%s",
             kSources[static_cast<size_t>(source)], kAppliers[static_cast<size_t>(applier)], writers,
             kStarts[static_cast<size_t>(worker_start)], uses_sorted_runs() ? ", sorted index runs" : "",
             work.needs_rounds() ? ", in rounds" : "");
    return text;
}

}  // namespace braid::write
