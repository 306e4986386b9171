// A write has one or more rounds. For the whole of a round the transaction is in parallel mode, which keeps its id and
// its combo command ids as the workers copied them. The round ends only when the last worker has
// gone, because on 15 and 16 an abort ends workers only in that mode. Between rounds the leader is an ordinary backend.
//
// The leader holds every heavyweight lock that must outlast a worker (see LeafLocks), so it stays awake in a round for
// as long as anyone may ask for one.

#include "braid/write/run/leader.hpp"

#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/unsafe/combo_ids.hpp"
#include "braid/pg/unsafe/command_counter.hpp"
#include "braid/pg/unsafe/try_segment.hpp"
#include "braid/write/apply/key_checks.hpp"
#include "braid/write/apply/page_applier.hpp"
#include "braid/write/pipeline/error_lines.hpp"
#include "braid/write/report/progress.hpp"
#include "braid/write/run/reload_indexes.hpp"

namespace braid::write {
namespace {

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
// and autovacuum must hear of them. In an abort this comes after the workers have been ended, and before the server
// turns the transaction's inserts into dead rows.
void count_workers_rows(dsm_segment* segment, Datum /*argument*/) {
    for (LeafStatistics& leaf : SharedParts::in(segment).statistics) {
        leaf.heap.count_in_leader();
        leaf.toast.count_in_leader();
    }
}

}  // namespace

Leader* Leader::reserve(Admission* admission) {
    Assert(!admission->blockers.force_fallback());
    const char* failure = nullptr;
    dsm_segment* segment =
        pg::try_create_segment(SharedParts::size_for(*admission), admission->plan.memory.headroom, &failure);
    if (segment == nullptr) {
        admission->blockers.add("shared memory", psprintf("could not be reserved: %s", failure),
                                "Lower braid.write_mem, or enlarge /dev/shm.");
        return nullptr;
    }
    return pg::make<Leader>(segment, *admission);
}

Leader::Leader(dsm_segment* segment, const Admission& admission)
    : segment_(segment),
      shared_(SharedParts::create(segment, admission)),
      code_(admission.code),
      launch_at_once_(admission.plan.worker_start != WorkerStart::WhenBehind) {}

void Leader::begin(EState* statement, RowSource* source, WriteReport* report) {
    Assert(phase_ == Phase::Reserved && !IsInParallelMode());
    elog(DEBUG3, "pg_braid writes with a %s", plan().describe().data());
    phase_ = Phase::BetweenRounds;
    statement_ = statement;
    source_ = source;
    if (plan().work.draws_from_sequences) {
        source->leave_parallel_mode_for_each_row();
    }
    report_ = report;
    report->is_bulk = true;
    report->why_one_writer = plan().why_one_writer;

    WriteTarget& target = shared_.header->target;
    // Not the current command id: a BEFORE STATEMENT trigger may have advanced that.
    target.command = statement->es_output_cid;
    shared_.header->progress_slot = progress::begin(target.table, segment_, statement->es_processed);
    prepare_transaction_for_workers();
    unused_command_ = pg::start_unused_command();
    if (plan().events.changes_rows() || plan().writers_check_keys) {
        prepare_for_row_locks();
    }
    on_dsm_detach(segment_, count_workers_rows, 0);

    workers_ = pg::make<WorkerLauncher>(segment_, statement, ErrorsNameLines::context_for_workers());
    self_ = pg::make<Participant>(shared_, policy::kLeader, statement, source, code_);
    if (const LaneId lane = producer().lane_of(target.table); lane != Router::kNoLane) {
        locks().request(lane, LeafLockRequests::kHeap);  // already held, so workers need not wait for it
    }
}

void Leader::prepare_for_row_locks() {
    // Taking a row that another transaction has locked makes a multixact. A worker's own claim on those ends with it.
    MultiXactIdSetOldestMember();
    if (const WriteTarget& target = shared_.header->target; target.has_combo_ids) {
        pg::make_combo_ids(target.command, target.command);
        pg::make_combo_ids(target.command, unused_command_);  // for deleting toasted values
    }
}

void Leader::write_whole_source(TupleTableSlot* first_row) {
    Assert(!plan().work.needs_rounds() && (first_row != nullptr) == (plan().source == SourceKind::Stock));
    enter_parallel_mode();
    if (plan().source == SourceKind::Gathered) {
        first_row = source_->next();  // its own workers start first, or the writers could leave it none
    }
    start_writers();
    if (plan().source != SourceKind::Partial) {
        producer().drain(first_row, [&] { add_workers_if_behind(); });
        ExecShutdownNode(source_->plan());
    } else if (produces_) {
        source_->read_share(&producer());
    }
    pg::shut_down_subplans(statement_);
    finish_round();
}

void Leader::start_round() {
    Assert(plan().source == SourceKind::Stock);
    enter_parallel_mode();
    start_writers();
}

void Leader::enter_parallel_mode() {
    Assert(phase_ == Phase::BetweenRounds);
    others_have_written();  // which leaves the command id unused
    phase_ = Phase::InRound;
    session_.begin();
    EnterParallelMode();
    // A Gather fails if one of its workers cannot start. Told not to launch any, it runs its plan in the leader.
    statement_->es_use_parallel_mode = plan().source_has_gather && workers_->trial_worker_starts();
}

void Leader::start_writers() {
    const bool is_partial = plan().source == SourceKind::Partial;
    const int wanted = plan().writers - 1;
    ramp_ = policy::Ramp(launch_at_once_ ? 0 : wanted);
    busy_before_round_ = self_->writer().busy_ns();
    int workers = launch_at_once_ && wanted > 0 ? workers_->launch(wanted, is_partial ? source_ : nullptr) : 0;
    if (plan().worker_start == WorkerStart::Together) {
        workers = workers_->wait_for_workers();
        shared_.queues->expect_writers(workers + 1);
        self_->writer().wait_for_start();
    }

    const bool is_needed = !is_partial || workers == 0 || source_->is_fed_by_leader();
    produces_ = (is_needed || plan().leader_reads) && producer().start();
    Assert(produces_ || is_partial);
    while (producer().send_held_batch()) {
        add_workers_if_behind();
    }
}

void Leader::add_workers_if_behind() {
    Assert(in_round());
    const uint64 behind_ns = self_->writer().busy_ns() - busy_before_round_;
    if (const int workers = ramp_.workers_to_add(behind_ns); workers > 0) {
        ramp_.launched(workers_->launch(workers, nullptr), behind_ns);
    }
}

void Leader::finish_round() {
    Assert(in_round());
    if (produces_) {
        producer().stop();
    }
    self_->writer().finish_round();
    workers_->finish(report_);
    self_->key_doubts().collect();

    statement_->es_use_parallel_mode = false;
    ExitParallelMode();
    session_.end();
    phase_ = Phase::BetweenRounds;
    account_for_round();
    PageApplier::end_round(shared_);
    shared_.queues->reset_for_next_round(plan(), shared_.leaves);
}

bool Leader::others_have_written() {
    Assert(phase_ == Phase::BetweenRounds);
    const CommandId before = std::exchange(unused_command_, pg::start_unused_command());
    return others_have_written_ = others_have_written_ || unused_command_ != before;
}

// Whether a serializable transaction has written is private to each process. Without this, one in which only workers
// wrote would commit as read-only, and some of its anomalies would go unnoticed. Stock makes this call for every row.
void Leader::note_serializable_writes() {
    for (const PartitionReport& written : report_->partitions) {
        Relation leaf = table_open(written.oid, NoLock);
        CheckForSerializableConflictIn(leaf, nullptr, InvalidBlockNumber);
        table_close(leaf, NoLock);
    }
}

void Leader::finish() {
    const bool indexes_may_have_entries = others_have_written();
    if (IsolationIsSerializable()) {
        note_serializable_writes();
    }
    phase_ = Phase::Finished;
    self_->close();
    queue_key_checks(self_->key_doubts().collected(), leaves(), statement_);
    locks().release_indexes();
    build_reload_indexes(segment_, statement_, locks(), indexes_may_have_entries);
    self_->changed_leaf_rows().begin_reading();
    elog(DEBUG2, "pg_braid ran %s, and workers wrote " UINT64_FORMAT " rows",
         source_->is_fed_by_leader()    ? "COPY"
         : plan().events.changes_rows() ? "a change"
                                        : "INSERT",
         report_->worker_rows());
}

MinimalTuple Leader::next_changed_leaf_row() {
    Assert(phase_ == Phase::Finished);
    return self_->changed_leaf_rows().next();
}

void Leader::release() {
    Assert(phase_ == Phase::Reserved || phase_ == Phase::Finished);
    phase_ = Phase::Released;
    dsm_detach(segment_);
}

// A lost row must never go unnoticed, so these checks are not mere assertions.
void Leader::account_for_round() {
    const policy::Dispatcher& dispatcher = shared_.queues->at_rest();
    uint64 produced = 0;
    uint64 accounted_for = 0;
    uint64 buffered = dispatcher.watermarks().peak();
    for (WriterId writer = 0; writer < dispatcher.writers(); ++writer) {
        const WriterTotals& totals = shared_.queues->totals_of(writer);
        produced += totals.rows_produced;
        accounted_for += dispatcher.rows_of(writer) + totals.rows_set_aside + totals.rows_skipped;
        buffered += totals.peak_private_bytes;
        rows_written_ += dispatcher.rows_of(writer);
        report_->rows_per_writer[writer] += dispatcher.rows_of(writer);
        report_->waits += totals.waits;
        pg::catch_up_with_command(totals.latest_command);
    }
    unused_command_ = pg::start_unused_command();
    if (produced != accounted_for) {
        elog(ERROR, "pg_braid routed " UINT64_FORMAT " rows but accounts for " UINT64_FORMAT, produced, accounted_for);
    }
    if (!shared_.index_backlog->with_rows([](const policy::Backlog& backlog) { return backlog.empty(); })) {
        elog(ERROR, "pg_braid left rows without index entries");
    }
    report_->peak_buffered_bytes = std::max(report_->peak_buffered_bytes, buffered);
    report_->rebalances += dispatcher.rebalances();
    ++report_->rounds;

    const std::span<PartitionReport> partitions = pg::make_array<PartitionReport>(shared_.leaves.size());
    for (size_t lane = 0; lane < plan().lanes_for(partitions.size()); ++lane) {
        const policy::Dispatcher::Lane& state = dispatcher.lane(static_cast<LaneId>(lane));
        PartitionReport& leaf = partitions[lane % partitions.size()];
        leaf = {shared_.leaves[lane % partitions.size()].oid, leaf.rows + state.rows, leaf.writers | state.writers};
    }
    report_->merge_partitions(partitions);
    pfree(partitions.data());
}

}  // namespace braid::write
