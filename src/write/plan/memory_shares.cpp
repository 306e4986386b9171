// How braid.write_mem, and the shared memory that is free, are divided.

#include <algorithm>
#include <cassert>

#include "braid/write/plan/write_plan.hpp"

namespace braid::write {
namespace {

// Small enough to stay in the processor's cache between forming a row and inserting it.
constexpr size_t kBatchWeight = 32 * 1024;
constexpr size_t kForcedBatchWeight = 4 * 1024;
// The file grows once for each batch of a load. BRIN needs neighbouring rows closer together than this would leave
// them.
constexpr size_t kPageBatchFactor = 8;
// Starting workers takes further small segments, and a failure there could no longer be turned into a fallback.
constexpr size_t kHeadroom = 1024 * 1024;
constexpr size_t kMostNumberBytes = 1024 * 1024;
// The shared memory comes to three units.
constexpr size_t kLeastSharedUnit = kLeastSharedAllowance / 3;
// Together the rings take no more of the cache than stock's one may, and none is larger than that.
constexpr size_t kStockRingBytes = 16 * 1024 * 1024;
constexpr size_t kStockRingDivisor = 8;

size_t round_down(size_t bytes, size_t unit) { return bytes - bytes % unit; }

}  // namespace

MemoryShares MemoryShares::of(const WritePlan& plan, const WriteFacts& facts, const Resources& resources) {
    const size_t eighth = resources.write_mem / 8;
    const size_t unit =
        std::clamp(round_down(resources.shared_allowance / 3, kQueuePageBytes), kLeastSharedUnit, eighth);
    const bool is_partial = plan.source == SourceKind::Partial;
    const bool keeps_rows = plan.is_attempt() && !is_partial;
    const bool sorts = facts.any_leaf(&LeafFacts::allows_sorted_runs);

    MemoryShares shares{};
    shares.backlog_bytes = sorts ? unit / 2 : 0;
    shares.round_bytes = plan.work.needs_rounds() || keeps_rows ? unit / 2 : 0;
    shares.line_log_bytes = facts.is_copy && facts.any_leaf(&LeafFacts::has_indexes) ? unit / 4 : 0;
    shares.chunk_bytes = facts.is_copy && is_partial ? unit : 0;
    shares.number_bytes = facts.numbers_rows && !facts.is_copy ? std::min(unit, kMostNumberBytes) : 0;
    const size_t set_apart = shares.number_bytes + shares.backlog_bytes + 2 * shares.round_bytes +
                             shares.line_log_bytes + shares.chunk_bytes;
    assert(set_apart < 3 * unit);
    // A lone writer owns every lane, so it queues nothing.
    shares.queue_bytes = plan.writers > 1 ? round_down(3 * unit - set_apart, kQueuePageBytes) : kQueuePageBytes;
    shares.headroom =
        plan.writers > 1 || facts.source_has_gather ? kHeadroom + facts.source_hash_bytes + shares.chunk_bytes : 0;

    shares.sort_bytes = sorts ? 2 * eighth / plan.writers : 0;
    shares.key_bytes = plan.writers_check_keys ? eighth / plan.writers : 0;
    const size_t producers_bytes = ((sorts ? 3 : 5) - (plan.writers_check_keys ? 1 : 0)) * eighth;
    shares.kept_bytes = keeps_rows ? producers_bytes : 0;
    shares.bytes_per_producer = round_down(keeps_rows ? eighth : producers_bytes / (is_partial ? plan.writers : 1), 8);
    shares.largest_buffered_row = std::min(unit, shares.bytes_per_producer / 2);
    const bool builds_pages = plan.applier == ApplierKind::Pages;
    const bool has_long_batches =
        builds_pages || (!plan.is_attempt() && !resources.forced && !facts.any_leaf(&LeafFacts::has_brin_index));
    shares.batch_weight = std::min<size_t>(
        (resources.forced ? kForcedBatchWeight : kBatchWeight) * (has_long_batches ? kPageBatchFactor : 1),
        shares.largest_buffered_row / 4);
    shares.ring_bytes = facts.is_copy || builds_pages
                            ? std::min(resources.buffer_cache_bytes / kStockRingDivisor / plan.writers, kStockRingBytes)
                            : 0;
    return shares;
}

}  // namespace braid::write
