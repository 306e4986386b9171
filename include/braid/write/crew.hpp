#pragma once

#include "braid/write/report.hpp"

namespace braid::write {

// A source plan of which every writer runs a share.
struct PartialSource {
    PlanState* plan;
    Bitmapset* init_params;  // the results of initplans, which workers are sent
};

// The worker processes of one load. A running parallel context cannot grow, so each wave has its own.
class Crew {
public:
    // The workers' errors are raised under `error_context`.
    Crew(dsm_segment* segment, EState* statement, ErrorContextCallback* error_context)
        : segment_(segment), statement_(statement), error_context_(error_context) {}

    // Returns how many the server granted. With a source, there is only one wave.
    int launch(int workers, const PartialSource* source);
    // Waits until each launched worker has started or failed to, and returns how many have started.
    int wait_for_workers();
    // Starts a worker that does nothing, and waits until it has gone.
    bool trial_worker_starts();
    // Waits for every worker to end, and takes over their WAL positions and resource usage.
    void finish(Report* report);

    static void register_worker_node();

private:
    dsm_segment* segment_;
    EState* statement_;
    ErrorContextCallback* error_context_;
    MemoryContext memory_ = nullptr;  // of the present round
    List* waves_ = NIL;
};

}  // namespace braid::write
