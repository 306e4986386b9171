#pragma once

#include "braid/write/pipeline/row_source.hpp"
#include "braid/write/report/write_report.hpp"

namespace braid::write {

// Starts the workers of one write, and waits for them. A running parallel context cannot grow, so each launch, called
// a wave, has its own.
class WorkerLauncher {
public:
    // The workers' errors are raised under `error_context`.
    WorkerLauncher(dsm_segment* segment, EState* statement, ErrorContextCallback* error_context)
        : segment_(segment), statement_(statement), error_context_(error_context) {}

    // Returns how many the server granted. With a partial source to share, there is only one wave.
    int launch(int workers, RowSource* shared_source);
    void launch_index_builders(int workers, List* indexes);
    // Waits until each launched worker has started or failed to, and returns how many have started.
    int wait_for_workers();
    // Starts a worker that does nothing, and waits until it has gone.
    bool trial_worker_starts();
    // Waits for every worker to end, and takes over their WAL positions and resource usage.
    void finish(WriteReport* report);

private:
    dsm_segment* segment_;
    EState* statement_;
    ErrorContextCallback* error_context_;
    MemoryContext memory_ = nullptr;  // of the present round
    List* waves_ = NIL;
};

}  // namespace braid::write
