#include "braid/write/plan/write_plan.hpp"

#include <algorithm>
#include <cassert>
#include <cstdio>

namespace braid::write {
namespace {

using policy::Access;
using policy::LeaderRole;

// Small enough to stay in the processor's cache between forming a row and inserting it.
constexpr size_t kBatchWeight = 32 * 1024;
constexpr size_t kForcedBatchWeight = 4 * 1024;
// Starting workers takes further small segments, and a failure there could no longer be turned into a fallback.
constexpr size_t kHeadroom = 1024 * 1024;
// The shared memory comes to three units.
constexpr size_t kLeastSharedUnit = kLeastSharedAllowance / 3;
// Together the rings take no more of the cache than stock's one may, and none is larger than that.
constexpr size_t kStockRingBytes = 16 * 1024 * 1024;
constexpr size_t kStockRingDivisor = 8;

size_t round_down(size_t bytes, size_t unit) { return bytes - bytes % unit; }

bool any_leaf(const WriteFacts& facts, bool LeafFacts::*has) { return std::ranges::any_of(facts.leaves, has); }

// The stock plan keeps its hash tables in private memory, and takes one lock on each table where a parallel one takes
// one in each process.
bool parallel_source_fits(const WriteFacts& facts, const Resources& resources) {
    const int64_t processes = std::max(resources.writers, resources.gather_workers + 1);
    return facts.source_hash_bytes <= 2 * resources.shared_allowance &&
           facts.source_tables * processes <= resources.lock_table_size / 2;
}

// A round cannot end in the middle of a parallel plan. BRIN counts on an order that only one producer keeps.
bool can_use_source(const WriteFacts& facts, const LeaderWork& work, const Resources& resources) {
    return facts.source == SourceKind::Stock ||
           (!work.needs_rounds() && !facts.reads_session_state && parallel_source_fits(facts, resources) &&
            !(facts.source == SourceKind::Partial && any_leaf(facts, &LeafFacts::has_brin_index)));
}

LeaderRole leader_role_for(SourceKind source, const Resources& resources) {
    if (resources.forced || !resources.leader_participates) {
        return LeaderRole::Abstain;
    }
    // A sole producer that owned a lane would write all its batches itself, and no queue would ever call for help.
    return source == SourceKind::Partial ? LeaderRole::Owner : LeaderRole::Helper;
}

WorkerStart worker_start_for(const WritePlan& plan, bool known_large) {
    if (plan.routing == policy::Routing::Pinned || plan.leader_role == LeaderRole::Abstain) {
        return WorkerStart::Together;
    }
    return known_large || plan.source == SourceKind::Partial ? WorkerStart::AtOnce : WorkerStart::WhenBehind;
}

MemoryShares share_memory(const WritePlan& plan, const WriteFacts& facts, const Resources& resources) {
    const size_t eighth = resources.write_mem / 8;
    const size_t unit =
        std::clamp(round_down(resources.shared_allowance / 3, kQueuePageBytes), kLeastSharedUnit, eighth);
    const bool is_partial = plan.source == SourceKind::Partial;
    const bool sorts = plan.applier == ApplierKind::Append && any_leaf(facts, &LeafFacts::allows_sorted_runs);

    MemoryShares shares{};
    shares.backlog_bytes = sorts ? unit / 2 : 0;
    shares.round_bytes = plan.work.needs_rounds() ? unit / 2 : 0;
    shares.line_log_bytes = facts.is_copy && any_leaf(facts, &LeafFacts::has_indexes) ? unit / 4 : 0;
    shares.chunk_bytes = facts.is_copy && is_partial ? unit : 0;
    const size_t set_apart = shares.backlog_bytes + 2 * shares.round_bytes + shares.line_log_bytes + shares.chunk_bytes;
    assert(set_apart < 3 * unit);
    // A lone writer owns every lane, so it queues nothing.
    shares.queue_bytes = plan.writers > 1 ? round_down(3 * unit - set_apart, kQueuePageBytes) : kQueuePageBytes;
    shares.headroom =
        plan.writers > 1 || facts.source_has_gather ? kHeadroom + facts.source_hash_bytes + shares.chunk_bytes : 0;

    shares.sort_bytes = sorts ? 2 * eighth / plan.writers : 0;
    shares.bytes_per_producer = round_down((sorts ? 3 : 5) * eighth / (is_partial ? plan.writers : 1), 8);
    shares.largest_buffered_row = std::min(unit, shares.bytes_per_producer / 2);
    shares.batch_weight =
        std::min<size_t>(resources.forced ? kForcedBatchWeight : kBatchWeight, shares.largest_buffered_row / 4);
    shares.ring_bytes =
        facts.is_copy ? std::min(resources.buffer_cache_bytes / kStockRingDivisor / plan.writers, kStockRingBytes) : 0;
    return shares;
}

}  // namespace

std::optional<WritePlan> WritePlan::decide(const WriteFacts& facts, const Resources& resources) {
    assert(resources.writers >= 1 && resources.writers <= policy::kMaxWriters);
    assert(facts.source != SourceKind::Stock || !facts.source_has_gather);
    WritePlan plan{};
    plan.work = facts.work;
    plan.applier = ApplierKind::Append;
    plan.loosest_access = Access::Shared;
    plan.builds_reload_indexes = true;
    if (facts.skips_conflicts) {
        // A writer would take a sibling's unconfirmed row for a finished one, and both rows could be withdrawn. The
        // first row with a key must win, and each row must find the entries of all before it.
        plan.applier = ApplierKind::SkipConflicts;
        plan.loosest_access = Access::OneWriter;
        plan.work.keeps_order = true;
        plan.builds_reload_indexes = false;
    }
    if (!can_use_source(facts, plan.work, resources)) {
        return std::nullopt;
    }
    plan.source = facts.source;
    plan.source_has_gather = facts.source_has_gather;
    plan.lacks_shared_memory = resources.shared_allowance < kLeastSharedAllowance;
    plan.writers = plan.lacks_shared_memory ? 1 : resources.writers;
    plan.routing = resources.routing;
    plan.leader_role = leader_role_for(plan.source, resources);
    plan.worker_start = worker_start_for(plan, facts.known_large);
    plan.memory = share_memory(plan, facts, resources);
    return plan;
}

Access WritePlan::access_to(const LeafFacts& leaf) const { return std::max(leaf.access, loosest_access); }

WritePlan::Description WritePlan::describe() const {
    constexpr std::array kSources{"stock", "gathered", "partial"};
    constexpr std::array kAppliers{"append", "skip conflicts"};
    constexpr std::array kStarts{"when behind", "at once", "together"};
    Description text{};
    snprintf(text.data(), text.size(), "%s source, %s, %d writers that start %s%s%s",
             kSources[static_cast<size_t>(source)], kAppliers[static_cast<size_t>(applier)], writers,
             kStarts[static_cast<size_t>(worker_start)], uses_sorted_runs() ? ", sorted index runs" : "",
             work.needs_rounds() ? ", in rounds" : "");
    return text;
}

}  // namespace braid::write
