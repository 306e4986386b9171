// What a worker runs. Workers are the server's own parallel query workers, so the server sends them the source's plan,
// parameters and settings, and brings back their errors and instrumentation.
//
// A worker attaches, reports that it has started, and only then joins. Up to the report it may fail without harm. It
// reads its share of a partial source, writes until the queues are empty, and exits. It lives for one round.

#include "braid/write/run/worker_main.hpp"

#include "braid/pg/nodes.hpp"
#include "braid/pg/unsafe/worker_start.hpp"
#include "braid/write/apply/reload_index_build.hpp"
#include "braid/write/copy/copy_scan.hpp"
#include "braid/write/pipeline/change_source.hpp"
#include "braid/write/pipeline/error_lines.hpp"
#include "braid/write/pipeline/numbered_scan.hpp"
#include "braid/write/report/progress.hpp"
#include "braid/write/run/participant.hpp"

namespace braid::write {
namespace {

RowSource* source_of(PlanState* plan, const SharedParts& shared) {
    if (plan == nullptr) {
        return nullptr;
    }
    if (shared.header->plan.is_attempt()) {
        return pg::make<ChangeSource>(plan, nullptr, shared);
    }
    if (shared.block_chunks != nullptr) {
        return pg::make<NumberedScan>(plan, shared.header->target.numbered_column, shared.block_chunks);
    }
    return CopyScan::Methods::is(plan->plan) ? CopyScan::Methods::state_of(plan)->rows : pg::make<RowSource>(plan);
}

// The leader logs a worker's error when it raises it. One that only makes an attempt give way is no error.
void leave_logging_errors_to_leader() {
    static emit_log_hook_type previous = nullptr;
    previous = std::exchange(emit_log_hook, [](ErrorData* message) {
        if (message->elevel == ERROR) {
            message->output_to_server = false;
        } else if (previous != nullptr) {
            previous(message);
        }
    });
}

void take_part(const SharedParts& shared, EState* statement, RowSource* source) {
    Assert(IsParallelWorker() && (source != nullptr) == (shared.header->plan.source == SourceKind::Partial));
    const ErrorsNameLines context(shared.header->target.table, source);
    if (shared.header->plan.is_attempt()) {
        leave_logging_errors_to_leader();
        // The server takes it that a process whose transaction has locked a row has made this claim.
        MultiXactIdSetOldestMember();
    }
    const WriterId id = shared.queues->join_as_worker();
    progress::count_writer(shared.header->progress_slot, id);
    auto* self = pg::make<Participant>(shared, id, statement, source, nullptr);

    self->writer().wait_for_start();
    if (source != nullptr && self->producer().start()) {
        source->read_share(&self->producer());
        ExecShutdownNode(source->plan());
        self->producer().stop();
    }
    self->writer().finish_round();
    self->close();
    context.end();
}

}  // namespace

Plan* WorkerNode::make_plan(dsm_segment* segment, List* indexes) {
    CustomScan* node = Methods::make_plan();
    node->scan.plan.plan_node_id = -1;  // unlike any of the source's
    node->scan.plan.parallel_aware = true;
    if (segment != nullptr) {
        node->custom_private = pg::list_of({makeInteger(static_cast<int>(dsm_segment_handle(segment))), indexes});
    }
    return &node->scan.plan;
}

void WorkerNode::begin(EState* estate, int flags) {
    outerPlanState(this) = ExecInitNode(outerPlan(scan.ss.ps.plan), estate, flags);
}

TupleTableSlot* WorkerNode::next() {
    const List* handle = castNode(CustomScan, scan.ss.ps.plan)->custom_private;
    if (handle == NIL) {
        pg::worker_start::report_start(start_memory);
        return nullptr;
    }
    dsm_segment* segment = dsm_attach(static_cast<dsm_handle>(intVal(linitial(handle))));
    if (segment == nullptr) {
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("could not attach to the shared memory of a pg_braid load"));
    }
    const SharedParts shared = SharedParts::attach(segment);
    pg::worker_start::report_start(start_memory);
    if (const auto* indexes = static_cast<const List*>(lsecond(handle))) {
        build_side_by_side(indexes, &shared.header->index_builds_taken);
    } else {
        take_part(shared, scan.ss.ps.state, source_of(outerPlanState(this), shared));
    }
    dsm_detach(segment);
    return nullptr;
}

void WorkerNode::end() { ExecEndNode(outerPlanState(this)); }

size_t WorkerNode::shared_size(const ParallelContext* context) const { return pg::worker_start::shared_size(context); }

void WorkerNode::create_shared(ParallelContext* context, void* memory) {
    pg::worker_start::create_shared(context, start_memory = memory);
}

}  // namespace braid::write
