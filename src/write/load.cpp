#include "braid/write/load.hpp"

#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/settings.hpp"
#include "braid/write/late_indexes.hpp"
#include "braid/write/progress.hpp"

namespace braid::write {
namespace {

using policy::LeaderRole;
using policy::Routing;

// Small enough to stay in the processor's cache between forming a row and inserting it.
constexpr size_t kBatchWeight = 32 * 1024;
constexpr size_t kForcedBatchWeight = 4 * 1024;

// Starting workers takes further small segments, and a failure there could no longer be turned into a fallback.
constexpr size_t kHeadroom = 1024 * 1024;

LeaderRole leader_role_for(const LoadRequest& request) {
    if (settings::force || !parallel_leader_participation) {
        return LeaderRole::Abstain;
    }
    // A sole producer that owned a lane would write all its batches itself, and no queue would ever call for help.
    return request.partial_source ? LeaderRole::Owner : LeaderRole::Helper;
}

// Below this the queues would hold too few batches to be of use.
constexpr size_t kLeastSharedUnit = 128 * 1024;

// docs/memory.md gives these shares of braid.write_mem.
LoadSpec spec_for(const LoadRequest& request, std::span<const LeafFacts> leaves, Blockers* blockers) {
    const size_t eighth = settings::write_mem_bytes() / 8;
    const size_t shared_unit = shared_memory_unit();
    LoadSpec spec{};
    spec.target = request.target;
    spec.target_index = request.target_index;
    spec.writers = settings::writers();
    if (pg::shared_memory_allowance() < 3 * kLeastSharedUnit) {
        blockers->add_narrowing("shared memory", "is nearly used up, so the leader writes alone", "Enlarge /dev/shm.");
        spec.writers = 1;
    }
    spec.routing = settings::write_routing();
    spec.leader_role = leader_role_for(request);
    spec.start_together = spec.routing == Routing::Pinned || spec.leader_role == LeaderRole::Abstain;
    const bool sorts = std::ranges::any_of(leaves, &LeafFacts::may_index_late);
    spec.backlog_bytes = sorts ? shared_unit / 2 : 0;
    spec.sort_bytes = sorts ? 2 * eighth / spec.writers : 0;
    spec.round_bytes = request.work.needs_rounds() ? shared_unit / 2 : 0;
    spec.line_log_bytes = request.is_copy && std::ranges::any_of(leaves, &LeafFacts::has_indexes) ? shared_unit / 4 : 0;
    const size_t set_apart = spec.backlog_bytes + 2 * spec.round_bytes + spec.line_log_bytes +
                             (request.is_copy && request.partial_source ? shared_unit : 0);
    // A lone writer owns every lane, so it queues nothing.
    spec.queue_bytes = spec.writers > 1 ? TYPEALIGN_DOWN(FPM_PAGE_SIZE, 3 * shared_unit - set_apart) : FPM_PAGE_SIZE;
    spec.bytes_per_producer = MAXALIGN_DOWN((sorts ? 3 : 5) * eighth / (request.partial_source ? spec.writers : 1));
    spec.largest_buffered_row = std::min(shared_unit, spec.bytes_per_producer / 2);
    spec.ring_buffers = request.is_copy ? pg::BufferRing::buffers_for_each_of(spec.writers) : 0;
    spec.batch_weight =
        std::min<size_t>(settings::force ? kForcedBatchWeight : kBatchWeight, spec.largest_buffered_row / 4);
    spec.progress_slot = progress::kNoSlot;
    spec.insert_options = request.insert_options;
    spec.work = request.work;
    spec.skips_conflicts = request.skips_conflicts;
    for (const Oid index : pg::each<Oid>(request.arbiters)) {
        spec.arbiters[spec.arbiter_count++] = index;
    }
    return spec;
}

// Workers use the current subtransaction's id, and cannot assign it themselves.
void prepare_transaction_for_workers() {
    GetCurrentTransactionId();
    // Logical decoding learns a subtransaction's parent from its first record, and workers do not name the parent.
    if (IsSubxactTopXidLogPending()) {
        char filler = 0;
        XLogBeginInsert();
        XLogRegisterData(&filler, sizeof(filler));
        XLogInsert(RM_XLOG_ID, XLOG_NOOP);
    }
}

// Runs when the leader lets go of the load, after an error too: rows of workers that have already gone are then dead,
// and autovacuum must hear of them. An abort has ended the other workers by now, and has yet to read the counts.
void count_workers_inserts(dsm_segment* /*segment*/, Datum load) {
    for (SharedLeaf& leaf : reinterpret_cast<SharedLoad*>(DatumGetPointer(load))->leaves()) {
        leaf.heap_inserts.count_in_leader();
        leaf.toast_inserts.count_in_leader();
    }
}

}  // namespace

size_t shared_memory_unit() {
    const size_t allowed = TYPEALIGN_DOWN(FPM_PAGE_SIZE, pg::shared_memory_allowance() / 3);
    return std::clamp(allowed, kLeastSharedUnit, settings::write_mem_bytes() / 8);
}

Load* Load::reserve(const LoadRequest& request, std::span<const LeafFacts> leaves, Blockers* blockers) {
    const LoadSpec spec = spec_for(request, leaves, blockers);
    const char* failure = nullptr;
    const size_t headroom = spec.writers > 1 || request.source_has_gather ? kHeadroom + request.source_bytes : 0;
    dsm_segment* segment = pg::try_create_segment(SharedLoad::size_for(spec, leaves.size()), headroom, &failure);
    if (segment == nullptr) {
        blockers->add("shared memory", psprintf("could not be reserved: %s", failure),
                      "Lower braid.write_mem, or enlarge /dev/shm.");
        return nullptr;
    }
    SharedLoad::create(segment, spec, leaves);
    return pg::make<Load>(request, segment);
}

Load::Load(const LoadRequest& request, dsm_segment* segment)
    : segment_(segment),
      shared_(SharedLoad::in(segment)),
      error_context_(error_context_stack),
      source_has_gather_(request.source_has_gather),
      launch_at_once_(request.known_large || request.partial_source || shared_->spec.start_together) {}

void Load::begin(EState* statement, PlanState* source, Report* report) {
    LoadSpec& spec = shared_->spec;
    statement_ = statement;
    report_ = report;
    // Not the current command id: a BEFORE STATEMENT trigger may have advanced that.
    spec.command = statement->es_output_cid;
    spec.progress_slot = progress::begin(spec.target, segment_, statement->es_processed);
    prepare_transaction_for_workers();

    NumberedInput* input = NumberedInput::of(source);
    is_copy_ = input != nullptr;
    on_dsm_detach(segment_, count_workers_inserts, PointerGetDatum(shared_));
    crew_ = pg::make<Crew>(segment_, statement, input != nullptr ? error_context_ : error_context_stack);
    writer_ = pg::make<Writer>(shared_, policy::kLeader, statement);
    producer_ = pg::make<Producer>(writer_, input);
    if (const std::optional<LaneId> lane = shared_->lane_of(spec.target)) {
        locks().request(*lane, LeafLocks::kHeap);  // already held, so workers need not wait for it
    }
}

// Parallel mode lasts until the workers have gone. On 15 and 16 an abort ends them only in that mode.
void Load::enter_parallel_mode() {
    if (!std::exchange(in_round_, true)) {
        session_.begin();
        EnterParallelMode();
        // A Gather fails if one of its workers cannot start. Told not to launch any, it runs its plan in the leader.
        statement_->es_use_parallel_mode = source_has_gather_ && crew_->trial_worker_starts();
    }
}

bool Load::start_round(const PartialSource* source) {
    const LoadSpec& spec = shared_->spec;
    enter_parallel_mode();
    ramp_ = policy::Ramp(launch_at_once_ ? 0 : spec.writers - 1);
    busy_before_round_ = writer_->busy_ns();
    int workers = launch_at_once_ && spec.writers > 1 ? crew_->launch(spec.writers - 1, source) : 0;
    if (spec.start_together) {
        workers = crew_->wait_for_workers();
        shared_->dispatch([&](policy::Dispatcher& dispatcher) {
            shared_->writers_expected = workers + 1;
            dispatcher.wake_everyone();
        });
        writer_->wait_for_start();
    }
    // A numbered input is read by the leader, even if only to hand it out.
    const bool is_needed = source == nullptr || workers == 0 || NumberedInput::of(source->plan) != nullptr;
    leader_produces_ = (is_needed || parallel_leader_participation) && producer_->start();
    while (producer_->send_held_batch()) {
        add_workers_if_behind();
    }
    return leader_produces_;
}

void Load::add_workers_if_behind() {
    const uint64 behind_ns = writer_->busy_ns() - busy_before_round_;
    if (const int workers = ramp_.workers_to_add(behind_ns); workers > 0) {
        ramp_.launched(crew_->launch(workers, nullptr), behind_ns);
    }
}

void Load::finish_round() {
    if (leader_produces_) {
        producer_->stop();
    }
    writer_->write_the_rest();
    // Beside the workers, which do the same.
    writer_->drain_indexes();
    crew_->finish(report_);
    statement_->es_use_parallel_mode = false;
    ExitParallelMode();
    session_.end();
    in_round_ = false;
    account_for_round();
    shared_->start_afresh();
}

void Load::finish() {
    producer_->close();
    writer_->close();
    locks().release_indexes();
    late_indexes::build(shared_);
    writer_->strays().begin_reading();
    elog(DEBUG2, "pg_braid ran %s, and workers wrote " UINT64_FORMAT " rows", is_copy_ ? "COPY" : "INSERT",
         rows_written_ - report_->rows_per_writer[policy::kLeader]);
}

void Load::account_for_round() {
    const policy::Dispatcher& dispatcher = shared_->dispatcher();
    uint64 produced = 0;
    uint64 accounted_for = 0;
    uint64 buffered = dispatcher.watermarks().peak();
    for (WriterId writer = 0; writer < dispatcher.writers(); ++writer) {
        const WriterTotals& totals = shared_->totals[writer];
        produced += totals.rows_produced;
        accounted_for += dispatcher.rows_of(writer) + totals.rows_set_aside + totals.rows_in_conflict;
        buffered += totals.peak_private_bytes;
        rows_written_ += dispatcher.rows_of(writer);
        rows_in_conflict_ += totals.rows_in_conflict;
        report_->rows_per_writer[writer] += dispatcher.rows_of(writer);
        report_->waits += totals.waits;
    }
    if (produced != accounted_for) {
        elog(ERROR, "pg_braid routed " UINT64_FORMAT " rows but accounts for " UINT64_FORMAT, produced, accounted_for);
    }
    if (!shared_->with_backlog([](const policy::Backlog& backlog) { return backlog.empty(); })) {
        elog(ERROR, "pg_braid left rows without index entries");
    }
    report_->peak_buffered_bytes = std::max(report_->peak_buffered_bytes, buffered);
    report_->rebalances += dispatcher.rebalances();
    ++report_->rounds;

    const std::span<PartitionReport> partitions = pg::make_array<PartitionReport>(shared_->leaves().size());
    for (size_t lane = 0; lane < partitions.size(); ++lane) {
        const policy::Dispatcher::Lane& state = dispatcher.lane(static_cast<LaneId>(lane));
        partitions[lane] = {shared_->leaves()[lane].facts.oid, state.rows, state.writers};
    }
    report_->merge_partitions(partitions);
    pfree(partitions.data());
}

}  // namespace braid::write
