// A worker can fail before it runs any of our code: it may not be forked, or refuse one of the leader's settings. It
// sends that error through its message queue, and the leader raises it at its next check for interrupts.
//
// So each worker has a second queue. The leader listens only to that one, and the worker switches to it when it has
// started. An earlier error goes to the server's log alone.

#include "braid/pg/unsafe/worker_start.hpp"

#include "braid/pg/memory.hpp"

namespace braid::pg::worker_start {
namespace {

constexpr size_t kQueueBytes = 16 * 1024;  // as the server's own

shm_mq* queue_of(void* memory, int worker) {
    return reinterpret_cast<shm_mq*>(static_cast<char*>(memory) + worker * kQueueBytes);
}

// The postmaster sets the leader's latch when a worker has gone, and the queue does when it gets a sender.
bool wait_for(ParallelWorkerInfo* worker, shm_mq* queue) {
    for (;;) {
        pid_t pid = 0;
        const bool has_gone = GetBackgroundWorkerPid(worker->bgwhandle, &pid) == BGWH_STOPPED;
        if (const bool has_started = shm_mq_get_sender(queue) != nullptr; has_started || has_gone) {
            return has_started;
        }
        WaitLatch(MyLatch, WL_LATCH_SET | WL_EXIT_ON_PM_DEATH, -1, WAIT_EVENT_BGWORKER_STARTUP);
        ResetLatch(MyLatch);
        CHECK_FOR_INTERRUPTS();
    }
}

}  // namespace

size_t shared_size(const ParallelContext* context) { return context->nworkers * kQueueBytes; }

void create_shared(const ParallelContext* context, void* memory) {
    for (int worker = 0; worker < context->nworkers; ++worker) {
        shm_mq_set_receiver(shm_mq_create(queue_of(memory, worker), kQueueBytes), MyProc);
    }
}

// Nothing in here checks for interrupts. The new queue handles are given no background worker handle. With one, a
// worker that exits before it has started would be reported as a lost connection.
void launch(ParallelContext* context, void* memory) {
    LaunchParallelWorkers(context);
    in_context(TopTransactionContext, [&] {
        for (int worker = 0; worker < context->nworkers_launched; ++worker) {
            shm_mq_handle* second = shm_mq_attach(queue_of(memory, worker), context->seg, nullptr);
            shm_mq_detach(std::exchange(context->worker[worker].error_mqh, second));
        }
    });
}

int wait_for_all(ParallelContext* context, void* memory) {
    int started = 0;
    for (int number = 0; number < context->nworkers_launched; ++number) {
        ParallelWorkerInfo* worker = &context->worker[number];
        if (wait_for(worker, queue_of(memory, number))) {
            ++started;
        } else if (worker->error_mqh != nullptr) {
            shm_mq_detach(std::exchange(worker->error_mqh, nullptr));  // to the server, it has now finished
        }
    }
    return started;
}

void report_start(void* memory) {
    Assert(IsParallelWorker());
    dsm_segment* segment = dsm_find_mapping(DatumGetUInt32(MyBgworkerEntry->bgw_main_arg));
    shm_mq* queue = queue_of(memory, ParallelWorkerNumber);
    // From here on the leader counts on this worker, so even a request to exit must find the new queue.
    HOLD_INTERRUPTS();
    shm_mq_set_sender(queue, MyProc);
    pq_redirect_to_shm_mq(segment,
                          in_context(TopMemoryContext, [&] { return shm_mq_attach(queue, segment, nullptr); }));
    RESUME_INTERRUPTS();
}

}  // namespace braid::pg::worker_start
