// Each participant goes through two phases. It first spreads its share of the inputs over the buckets, and waits at a
// barrier for the others who did. Then it takes buckets, the largest first, and runs the plan above the exchanges once
// for each.
//
// Nobody returns a row while attached to the barrier, so a full Gather queue cannot block those who wait. Before the
// barrier each participant writes only its own part of the shared memory, and after it all only read. So there is no
// lock.

#include "braid/exchange/bucket_loop.hpp"

#include "braid/pg/nodes.hpp"
#include "braid/settings.hpp"

namespace braid::exchange {

// What the participants share. Arrays follow it.
struct Meeting {
    enum Vote : uint32 { kNoVote, kSpread, kBypass };

    struct Participant {
        uint64 buffer_bytes;
        uint64 rows_read;
        uint64 inner_file_bytes;
    };

    int seats;
    uint32 buckets;
    size_t inputs;
    dsm_handle segment;
    SharedFileSet files;
    Barrier spreading;
    pg_atomic_uint32 seats_taken;
    pg_atomic_uint32 jobs_taken;
    pg_atomic_uint32 vote;  // the first one stands

    static size_t size_for(int seats, uint32 buckets, size_t inputs) {
        return sizeof(Meeting) +
               seats * (sizeof(StoreTotals) + sizeof(Participant) + inputs * buckets * sizeof(BucketShare));
    }

    void start_afresh() {
        std::memset(static_cast<void*>(this + 1), 0, size_for(seats, buckets, inputs) - sizeof(Meeting));
        BarrierInit(&spreading, 0);
        pg_atomic_init_u32(&seats_taken, 0);
        pg_atomic_init_u32(&jobs_taken, 0);
        pg_atomic_init_u32(&vote, kNoVote);
    }

    StoreTotals* totals() { return reinterpret_cast<StoreTotals*>(this + 1); }
    Participant* participants() { return reinterpret_cast<Participant*>(totals() + seats); }
    ShareTable table(size_t input) {
        return {reinterpret_cast<BucketShare*>(participants() + seats) + input * seats * buckets, buckets, seats};
    }

    BucketShare sum(size_t input, uint32 bucket) {
        BucketShare total{};
        for (int participant = 0; participant < seats; ++participant) {
            total.rows += table(input).at(participant, bucket).rows;
            total.bytes += table(input).at(participant, bucket).bytes;
        }
        return total;
    }
};

static_assert(std::is_trivially_copyable_v<Meeting> && sizeof(Meeting) % alignof(uint64) == 0);

namespace {

constexpr int kSpreadingPhase = 0;
constexpr int kOuterSidePhase = 1;

// Every participant builds a hash table of it, which should stay in the processor's cache.
uint64 most_bytes_of_small_side() {
    return settings::force ? 2048 : std::min<uint64>(get_hash_memory_limit() / 4, 4 * 1024 * 1024);
}

Meeting* create_meeting(void* memory, int seats, const BucketLoop* loop) {
    auto* meeting = new (memory) Meeting{};
    meeting->seats = seats;
    meeting->buckets = loop->inputs[0]->buckets();
    meeting->inputs = loop->input_count;
    meeting->start_afresh();
    return meeting;
}

}  // namespace

void BucketLoop::begin(EState* estate, int flags) {
    outerPlanState(this) = ExecInitNode(outerPlan(scan.ss.ps.plan), estate, flags & ~EXEC_FLAG_REWIND);
    scan.ss.ps.resultops = ExecGetResultSlotOps(body(), &scan.ss.ps.resultopsfixed);
    find_exchanges(body());
    if (Plan* second = innerPlan(scan.ss.ps.plan)) {
        find_exchanges(innerPlanState(this) = ExecInitNode(second, estate, flags & ~EXEC_FLAG_REWIND));
        for (PlanState* node = inputs[1]->source(); node != nullptr; node = outerPlanState(node)) {
            nodes_above_bypass = lappend(nodes_above_bypass, node);
        }
        BypassNode::Methods::state_of(llast(nodes_above_bypass))->exchange = inputs[0];
    }
    may_split_buckets =
        IsA(body(), HashJoinState) && pg::treats_outer_rows_apart(castNode(HashJoinState, body())->js.jointype);
    run_memory = AllocSetContextCreate(CurrentMemoryContext, "braid exchange", ALLOCSET_DEFAULT_SIZES);
}

void BucketLoop::find_exchanges(PlanState* node) {
    if (node != body() && node != second_plan()) {
        nodes_to_restart = lappend(nodes_to_restart, node);
    }
    if (ExchangeNode::Methods::is(node->plan)) {
        Assert(input_count < inputs.size());
        inputs[input_count] = ExchangeNode::Methods::state_of(node);
        inputs[input_count]->report = IsA(body(), HashJoinState) || input_count > 0 ? nullptr : &report;
        ++input_count;
        return;
    }
    if (IsA(node, AppendState)) {
        std::for_each_n(castNode(AppendState, node)->appendplans, castNode(AppendState, node)->as_nplans,
                        [&](PlanState* child) { find_exchanges(child); });
        return;
    }
    find_exchanges(outerPlanState(node));
    if (IsA(node, SortState) && ExchangeNode::Methods::is(outerPlan(node->plan))) {
        ExchangeNode::Methods::state_of(outerPlanState(node))->feed(castNode(Sort, node->plan));
    }
    if (innerPlanState(node) != nullptr) {
        find_exchanges(innerPlanState(node));
    }
}

size_t BucketLoop::shared_size(const ParallelContext* context) const {
    return Meeting::size_for(context->nworkers + 1, inputs[0]->buckets(), input_count);
}

// With no segment there are no workers either, and the node runs as if outside a parallel plan.
void BucketLoop::create_shared(ParallelContext* context, void* memory) {
    close_store();
    is_shared = context->seg != nullptr;
    meeting = is_shared ? create_meeting(memory, context->nworkers + 1, this) : nullptr;
    if (is_shared) {
        meeting->segment = dsm_segment_handle(context->seg);
        SharedFileSetInit(&meeting->files, context->seg);
    }
}

void BucketLoop::reset_shared(void* /*memory*/) {
    if (is_shared) {
        close_store();
        open_store();
        store->free_memory();
        close_store();
        SharedFileSetDeleteAll(&meeting->files);
        meeting->start_afresh();
    }
}

void BucketLoop::attach_shared(void* memory) {
    is_shared = true;
    meeting = static_cast<Meeting*>(memory);
    SharedFileSetAttach(&meeting->files, dsm_find_mapping(meeting->segment));
}

void BucketLoop::open_store() {
    pg::in_context(run_memory, [&] {
        if (!is_shared) {
            meeting = create_meeting(palloc(Meeting::size_for(1, inputs[0]->buckets(), input_count)), 1, this);
        }
        store = pg::make<PieceStore>(is_shared ? &meeting->files : nullptr, scan.ss.ps.state->es_query_dsa,
                                     std::span(meeting->totals(), meeting->seats));
    });
    for (size_t input = 0; input < input_count; ++input) {
        inputs[input]->store = store;
        inputs[input]->table = meeting->table(input);
    }
}

void BucketLoop::close_store() {
    if (store != nullptr) {
        std::exchange(store, nullptr)->close_files();
    }
    for (ExchangeNode* exchange : exchanges()) {
        exchange->forget_run();
    }
    MemoryContextReset(run_memory);
    meeting = is_shared ? meeting : nullptr;
    has_begun = is_in_job = is_bypassed = has_only_job = false;
}

void BucketLoop::spread(ExchangeNode* exchange) {
    uint64& buffers = meeting->participants()[participant].buffer_bytes;
    buffers = std::max<uint64>(buffers, exchange->spread(participant));
}

// One who comes after the others have passed the barrier must not touch the inputs, which have been read to their end.
void BucketLoop::spread_inputs() {
    Assert(!has_begun && store != nullptr && meeting != nullptr);
    participant = static_cast<int>(pg_atomic_fetch_add_u32(&meeting->seats_taken, 1));
    if (participant >= meeting->seats) {
        elog(ERROR, "%s was started twice by one process", scan.methods->CustomName);
    }
    store->begin_writing(participant, get_hash_memory_limit());
    if (may_split_buckets) {
        spread_inner_side_first();
        return;
    }
    const bool is_in_time = BarrierAttach(&meeting->spreading) == kSpreadingPhase;
    is_bypassed = is_in_time && inputs[0]->has(ExchangeNode::kMayBeBypassed)
                      ? votes_for_bypass()
                      : pg_atomic_read_u32(&meeting->vote) == Meeting::kBypass;
    if (is_in_time && is_bypassed && second_plan() == nullptr) {
        has_only_job = true;
    } else if (is_in_time) {
        for (ExchangeNode* exchange :
             second_plan() != nullptr ? exchanges().subspan(is_bypassed ? 1 : 0, 1) : exchanges()) {
            spread(exchange);
        }
        store->end_writing();
        BarrierArriveAndWait(&meeting->spreading, PG_WAIT_EXTENSION);
    }
    BarrierDetach(&meeting->spreading);
}

bool BucketLoop::votes_for_bypass() {
    uint32 standing = pg_atomic_read_u32(&meeting->vote);
    if (standing == Meeting::kNoVote) {
        const bool shrinks = pg::in_context(run_memory, [&] { return inputs[0]->sample(); });
        pg_atomic_compare_exchange_u32(&meeting->vote, &standing, shrinks ? Meeting::kBypass : Meeting::kSpread);
    }
    return pg_atomic_read_u32(&meeting->vote) == Meeting::kBypass;
}

// All see the same inner side, so all take the same way. A file cannot be read while its writer has it open.
void BucketLoop::spread_inner_side_first() {
    if (BarrierAttach(&meeting->spreading) == kSpreadingPhase) {
        spread(inputs[1]);
        meeting->participants()[participant].inner_file_bytes = meeting->totals()[participant].file_bytes;
        BarrierArriveAndWait(&meeting->spreading, PG_WAIT_EXTENSION);
    }
    uint64 bytes = 0;
    for (uint32 bucket = 0; bucket < meeting->buckets; ++bucket) {
        bytes += meeting->sum(1, bucket).bytes;
    }
    is_bypassed = bytes <= most_bytes_of_small_side() &&
                  std::all_of(meeting->participants(), meeting->participants() + meeting->seats,
                              [](const Meeting::Participant& other) { return other.inner_file_bytes == 0; });
    if (is_bypassed) {
        const JoinType type = castNode(HashJoinState, body())->js.jointype;
        has_only_job = bytes > 0 || type == JOIN_LEFT || type == JOIN_ANTI;
        pg_atomic_write_u32(&meeting->vote, Meeting::kBypass);
    } else if (BarrierPhase(&meeting->spreading) == kOuterSidePhase) {
        spread(inputs[0]);
        store->end_writing();
        BarrierArriveAndWait(&meeting->spreading, PG_WAIT_EXTENSION);
    }
    BarrierDetach(&meeting->spreading);
}

void BucketLoop::prepare_only_job() {
    inputs[0]->is_bypassed = true;
    if (input_count > 1) {
        inputs[1]->open_every_bucket();
    }
}

void BucketLoop::schedule() {
    if (is_bypassed && second_plan() == nullptr) {
        jobs = {};
        return;
    }
    Assert(BarrierPhase(&meeting->spreading) > kSpreadingPhase);
    pg::in_context(run_memory, [&] {
        const std::span<policy::BucketSize> sizes = pg::make_array<policy::BucketSize>(meeting->buckets);
        for (uint32 bucket = 0; bucket < meeting->buckets; ++bucket) {
            for (size_t input = 0; input < input_count; ++input) {
                uint64& bytes = input == 0 && may_split_buckets ? sizes[bucket].divisible : sizes[bucket].whole;
                bytes += meeting->sum(input, bucket).bytes;
            }
        }
        jobs = policy::schedule_buckets(
            sizes, meeting->seats, pg::make_array<policy::BucketJob>(policy::most_jobs(sizes.size(), meeting->seats)));
    });
    report.split_buckets = std::ranges::count(jobs, 1U, &policy::BucketJob::part);
}

bool BucketLoop::start_next_job() {
    Assert(has_begun && !is_in_job);
    if (std::exchange(has_only_job, false)) {
        prepare_only_job();
    } else if (const uint32 number = pg_atomic_fetch_add_u32(&meeting->jobs_taken, 1); number < jobs.size()) {
        for (size_t input = 0; input < input_count; ++input) {
            const policy::BucketJob job = input == 0 ? jobs[number] : policy::BucketJob{jobs[number].bucket, 0, 1, 0};
            inputs[input]->open(job);
            meeting->participants()[participant].rows_read += meeting->sum(input, job.bucket).rows / job.parts;
        }
    } else {
        return false;
    }
    restart(nodes_to_restart);
    ExecReScan(body());
    return true;
}

// A node keeps its hash table or sorted rows over a rescan unless a parameter below it has changed. This one is past
// the statement's own, so it reaches nothing else.
void BucketLoop::restart(const List* nodes) const {
    const int new_rows = list_length(scan.ss.ps.state->es_plannedstmt->paramExecTypes);
    for (PlanState* node : pg::each<PlanState*>(nodes)) {
        node->chgParam = bms_add_member(node->chgParam, new_rows);
    }
}

TupleTableSlot* BucketLoop::next() {
    if (!has_begun) {
        open_store();
        spread_inputs();
        schedule();
        has_begun = true;
    }
    while (is_in_job || (is_in_job = start_next_job())) {
        TupleTableSlot* row = ExecProcNode(body());
        if (!TupIsNull(row)) {
            return row;
        }
        is_in_job = false;
    }
    return nullptr;
}

// The sources run before the plan above them does, so they cannot wait for the rescan to come down through it.
void BucketLoop::rescan() {
    close_store();
    restart(nodes_above_bypass);
    Bitmapset* changed = scan.ss.ps.chgParam;
    for (ExchangeNode* exchange : exchanges()) {
        if (changed != nullptr) {
            UpdateChangedParamSet(exchange->source(), changed);
        }
        if (exchange->source()->chgParam == nullptr) {
            ExecReScan(exchange->source());
        }
    }
}

void BucketLoop::fill_report() {
    report = {UINT64_MAX, 0, UINT64_MAX,           0,
              0,          0, report.split_buckets, pg_atomic_read_u32(&meeting->vote) == Meeting::kBypass};
    for (uint32 bucket = 0; bucket < meeting->buckets; ++bucket) {
        const uint64 rows = meeting->sum(0, bucket).rows + (input_count > 1 ? meeting->sum(1, bucket).rows : 0);
        report.least_bucket_rows = std::min(report.least_bucket_rows, rows);
        report.most_bucket_rows = std::max(report.most_bucket_rows, rows);
    }
    for (uint32 seat = 0; seat < std::max(pg_atomic_read_u32(&meeting->seats_taken), 1U); ++seat) {
        report.least_participant_rows =
            std::min(report.least_participant_rows, meeting->participants()[seat].rows_read);
        report.most_participant_rows = std::max(report.most_participant_rows, meeting->participants()[seat].rows_read);
        report.peak_memory_bytes += meeting->participants()[seat].buffer_bytes + meeting->totals()[seat].memory_bytes;
        report.spilled_bytes += meeting->totals()[seat].file_bytes;
    }
}

// The shared memory is about to go. Without any, this also runs between the fetches of a cursor.
void BucketLoop::shut_down() {
    if (meeting != nullptr) {
        fill_report();
    }
    if (is_shared) {
        is_shared = false;
        close_store();
    }
}

void BucketLoop::end() {
    close_store();
    ExecEndNode(outerPlanState(this));
    ExecEndNode(second_plan());
}

}  // namespace braid::exchange
