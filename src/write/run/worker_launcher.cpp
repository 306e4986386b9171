// This follows ExecGather() and ExecShutdownGather().

#include "braid/write/run/worker_launcher.hpp"

#include "braid/pg/nodes.hpp"
#include "braid/pg/unsafe/executor_state.hpp"
#include "braid/pg/unsafe/worker_start.hpp"
#include "braid/write/run/worker_main.hpp"

namespace braid::write {
namespace {

// Workers that only write need nothing of the statement's plan, and could not even start
// all of it.
ParallelExecutorInfo* start_wave(Plan* plan, EState* statement, int workers, RowSource* source) {
    Assert(IsInParallelMode() && workers > 0);
    EState* estate = source != nullptr ? statement : pg::make_bare_estate(statement);
    PlanState* state = ExecInitNode(plan, estate, 0);
    if (source != nullptr) {
        outerPlan(plan) = source->plan()->plan;
        outerPlanState(state) = source->plan();
    }
    ParallelExecutorInfo* wave =
        ExecInitParallelPlan(state, estate, source != nullptr ? source->init_params() : nullptr, workers, -1);
    if (source != nullptr) {
        statement->es_query_dsa = wave->area;
    }
    // The server adds these up for a worker that never filled them in, too.
    std::fill_n(wave->buffer_usage, wave->pcxt->nworkers, BufferUsage{});
    std::fill_n(wave->wal_usage, wave->pcxt->nworkers, WalUsage{});
    pg::worker_start::launch(wave->pcxt, WorkerNode::Methods::state_of(state)->start_memory);
    return wave;
}

int wait_until_started(ParallelExecutorInfo* wave) {
    return pg::worker_start::wait_for_all(wave->pcxt, WorkerNode::Methods::state_of(wave->planstate)->start_memory);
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

int WorkerLauncher::launch(int workers, RowSource* shared_source) {
    Assert(shared_source == nullptr || waves_ == NIL);
    // A partial source keeps what it allocates here, and has only one round.
    if (memory_ == nullptr && shared_source == nullptr) {
        memory_ = AllocSetContextCreate(CurrentMemoryContext, "braid workers", ALLOCSET_DEFAULT_SIZES);
    }
    ErrorContextCallback* own_context = std::exchange(error_context_stack, error_context_);
    ParallelExecutorInfo* wave = pg::in_context(shared_source == nullptr ? memory_ : CurrentMemoryContext, [&] {
        return start_wave(WorkerNode::make_plan(segment_, NIL), statement_, workers, shared_source);
    });
    error_context_stack = own_context;
    waves_ = lappend(waves_, wave);
    return wave->pcxt->nworkers_launched;
}

void WorkerLauncher::launch_index_builders(int workers, List* indexes) {
    waves_ = lappend(waves_, start_wave(WorkerNode::make_plan(segment_, indexes), statement_, workers, nullptr));
}

bool WorkerLauncher::trial_worker_starts() {
    return finish_wave(start_wave(WorkerNode::make_plan(nullptr, NIL), statement_, 1, nullptr)) > 0;
}

int WorkerLauncher::wait_for_workers() {
    int started = 0;
    for (ParallelExecutorInfo* wave : pg::each<ParallelExecutorInfo*>(waves_)) {
        started += wait_until_started(wave);
    }
    return started;
}

void WorkerLauncher::finish(WriteReport* report) {
    const BufferUsage buffers_before = pgBufferUsage;
    const WalUsage wal_before = pgWalUsage;
    int writers = 1;
    for (ParallelExecutorInfo* wave : pg::each<ParallelExecutorInfo*>(waves_)) {
        writers += finish_wave(wave);
    }
    report->wanted_workers = report->wanted_workers || waves_ != NIL;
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
