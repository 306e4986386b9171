// Workers are the server's own parallel query workers. They run a plan whose top node joins the load, so the server
// ships them the source plan, parameters and settings, and brings back errors and instrumentation.

#include "braid/write/crew.hpp"

#include "braid/pg/custom_node.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/write/producer.hpp"

namespace braid::write {
namespace {

struct WorkerNode {
    static constexpr const char* kName = "BraidWriter";

    CustomScanState scan;

    void begin(EState* estate, int flags) {
        outerPlanState(this) = ExecInitNode(outerPlan(scan.ss.ps.plan), estate, flags);
    }
    void end() { ExecEndNode(outerPlanState(this)); }

    TupleTableSlot* next() {
        const auto* plan = castNode(CustomScan, scan.ss.ps.plan);
        dsm_segment* segment = dsm_attach(static_cast<dsm_handle>(intVal(linitial(plan->custom_private))));
        if (segment == nullptr) {
            ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                    errmsg("could not attach to the shared memory of a pg_braid load"));
        }
        SharedLoad* load = SharedLoad::in(segment);
        SharedFileSetAttach(&load->files, segment);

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

}  // namespace

void Crew::register_worker_node() { Worker::register_methods(); }

int Crew::launch(int workers, const PartialSource* source) {
    // A partial source keeps what it allocates here, and has only one round.
    if (memory_ == nullptr && source == nullptr) {
        memory_ = AllocSetContextCreate(CurrentMemoryContext, "braid crew", ALLOCSET_DEFAULT_SIZES);
    }
    ErrorContextCallback* own_context = std::exchange(error_context_stack, error_context_);
    ParallelExecutorInfo* wave =
        pg::in_context(source == nullptr ? memory_ : CurrentMemoryContext, [&] { return start_wave(workers, source); });
    error_context_stack = own_context;
    waves_ = lappend(waves_, wave);
    return wave->pcxt->nworkers_launched;
}

ParallelExecutorInfo* Crew::start_wave(int workers, const PartialSource* source) {
    CustomScan* plan = Worker::make_plan();
    plan->scan.plan.plan_node_id = -1;  // unlike any of the source's
    plan->custom_private = pg::list_of({makeInteger(static_cast<int>(dsm_segment_handle(segment_)))});

    // Workers that only write need nothing of the statement's plan, and could not even start all of it.
    EState* estate = source != nullptr ? statement_ : make_bare_estate(statement_);
    PlanState* state = ExecInitNode(&plan->scan.plan, estate, 0);
    if (source != nullptr) {
        outerPlan(plan) = source->plan->plan;
        outerPlanState(state) = source->plan;
    }
    ParallelExecutorInfo* wave =
        ExecInitParallelPlan(state, estate, source != nullptr ? source->init_params : nullptr, workers, -1);
    if (source != nullptr) {
        statement_->es_query_dsa = wave->area;
    }
    LaunchParallelWorkers(wave->pcxt);
    return wave;
}

void Crew::wait_until_attached() {
    for (ParallelExecutorInfo* wave : pg::each<ParallelExecutorInfo*>(waves_)) {
        WaitForParallelWorkersToAttach(wave->pcxt);
    }
}

void Crew::finish(Report* report) {
    const BufferUsage buffers_before = pgBufferUsage;
    const WalUsage wal_before = pgWalUsage;
    int writers = 1;
    for (ParallelExecutorInfo* wave : pg::each<ParallelExecutorInfo*>(waves_)) {
        ExecParallelFinish(wave);
        // As under a Gather: the nodes of a partial source let go of the shared memory before it is freed.
        ExecShutdownNode(wave->planstate);
        writers += wave->pcxt->nworkers_launched;
        ExecParallelCleanup(wave);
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
