// Workers are the server's own parallel query workers. They run a plan whose top node joins the load, so the server
// ships them the source plan, parameters and settings, and brings back errors and instrumentation.

#include "braid/write/crew.hpp"

#include "braid/pg/custom_node.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/unsafe/worker_start.hpp"
#include "braid/write/producer.hpp"

namespace braid::write {
namespace {

struct WorkerNode {
    static constexpr const char* kName = "BraidWriter";

    CustomScanState scan;
    void* start_memory;

    [[nodiscard]] size_t shared_size(const ParallelContext* context) const {
        return pg::worker_start::shared_size(context);
    }
    void create_shared(ParallelContext* context, void* memory) {
        pg::worker_start::create_shared(context, start_memory = memory);
    }
    void reset_shared(void* /*memory*/) { elog(ERROR, "%s cannot be rescanned", kName); }
    void attach_shared(void* memory) { start_memory = memory; }

    void begin(EState* estate, int flags) {
        outerPlanState(this) = ExecInitNode(outerPlan(scan.ss.ps.plan), estate, flags);
    }
    void end() { ExecEndNode(outerPlanState(this)); }

    TupleTableSlot* next() {
        const auto* plan = castNode(CustomScan, scan.ss.ps.plan);
        if (plan->custom_private == NIL) {
            pg::worker_start::report_start(start_memory);  // which is all that a trial asks
            return nullptr;
        }
        dsm_segment* segment = dsm_attach(static_cast<dsm_handle>(intVal(linitial(plan->custom_private))));
        if (segment == nullptr) {
            ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                    errmsg("could not attach to the shared memory of a pg_braid load"));
        }
        SharedLoad* load = SharedLoad::in(segment);
        SharedFileSetAttach(&load->files, segment);
        pg::worker_start::report_start(start_memory);

        PlanState* source = outerPlanState(this);
        NumberedInput* input = source != nullptr ? NumberedInput::of(source) : nullptr;
        ErrorsNameLines context(load->spec.target, input);
        Writer* writer = Writer::join(load, scan.ss.ps.state);
        writer->wait_for_start();
        if (source != nullptr) {
            auto* producer = pg::make<Producer>(writer, input);
            if (producer->start()) {
                producer->drain_share(source);
                ExecShutdownNode(source);
                producer->stop();
            }
            producer->close();
        }
        writer->write_the_rest();
        writer->drain_indexes();
        writer->close();
        context.end();
        dsm_detach(segment);
        return nullptr;
    }
};

using Worker = pg::CustomNode<WorkerNode>;

// `load` is null for a trial. Workers that only write need nothing of the statement's plan, and could not even start
// all of it.
ParallelExecutorInfo* start_wave(dsm_segment* load, EState* statement, int workers, const PartialSource* source) {
    CustomScan* plan = Worker::make_plan();
    plan->scan.plan.plan_node_id = -1;  // unlike any of the source's
    plan->scan.plan.parallel_aware = true;
    if (load != nullptr) {
        plan->custom_private = pg::list_of({makeInteger(static_cast<int>(dsm_segment_handle(load)))});
    }
    EState* estate = source != nullptr ? statement : make_bare_estate(statement);
    PlanState* state = ExecInitNode(&plan->scan.plan, estate, 0);
    if (source != nullptr) {
        outerPlan(plan) = source->plan->plan;
        outerPlanState(state) = source->plan;
    }
    ParallelExecutorInfo* wave =
        ExecInitParallelPlan(state, estate, source != nullptr ? source->init_params : nullptr, workers, -1);
    if (source != nullptr) {
        statement->es_query_dsa = wave->area;
    }
    // The server adds these up for a worker that never filled them in, too.
    std::fill_n(wave->buffer_usage, wave->pcxt->nworkers, BufferUsage{});
    std::fill_n(wave->wal_usage, wave->pcxt->nworkers, WalUsage{});
    pg::worker_start::launch(wave->pcxt, Worker::state_of(state)->start_memory);
    return wave;
}

int wait_until_started(ParallelExecutorInfo* wave) {
    return pg::worker_start::wait_for_all(wave->pcxt, Worker::state_of(wave->planstate)->start_memory);
}

// Returns how many workers had started.
int finish_wave(ParallelExecutorInfo* wave) {
    const int started = wait_until_started(wave);
    ExecParallelFinish(wave);
    // As under a Gather: the nodes of a partial source let go of the shared memory before it is freed.
    ExecShutdownNode(wave->planstate);
    ExecParallelCleanup(wave);
    return started;
}

}  // namespace

void Crew::register_worker_node() { Worker::register_methods(); }

int Crew::launch(int workers, const PartialSource* source) {
    // A partial source keeps what it allocates here, and has only one round.
    if (memory_ == nullptr && source == nullptr) {
        memory_ = AllocSetContextCreate(CurrentMemoryContext, "braid crew", ALLOCSET_DEFAULT_SIZES);
    }
    ErrorContextCallback* own_context = std::exchange(error_context_stack, error_context_);
    ParallelExecutorInfo* wave = pg::in_context(source == nullptr ? memory_ : CurrentMemoryContext,
                                                [&] { return start_wave(segment_, statement_, workers, source); });
    error_context_stack = own_context;
    waves_ = lappend(waves_, wave);
    return wave->pcxt->nworkers_launched;
}

bool Crew::trial_worker_starts() { return finish_wave(start_wave(nullptr, statement_, 1, nullptr)) > 0; }

int Crew::wait_for_workers() {
    int started = 0;
    for (ParallelExecutorInfo* wave : pg::each<ParallelExecutorInfo*>(waves_)) {
        started += wait_until_started(wave);
    }
    return started;
}

void Crew::finish(Report* report) {
    const BufferUsage buffers_before = pgBufferUsage;
    const WalUsage wal_before = pgWalUsage;
    int writers = 1;
    for (ParallelExecutorInfo* wave : pg::each<ParallelExecutorInfo*>(waves_)) {
        writers += finish_wave(wave);
    }
    report->writers_launched = std::max(report->writers_launched, writers);
    list_free(std::exchange(waves_, NIL));
    if (memory_ != nullptr) {
        MemoryContextReset(memory_);
    }
    statement_->es_query_dsa = nullptr;
    BufferUsageAccumDiff(&report->worker_buffers, &pgBufferUsage, &buffers_before);
    WalUsageAccumDiff(&report->worker_wal, &pgWalUsage, &wal_before);
}

}  // namespace braid::write
