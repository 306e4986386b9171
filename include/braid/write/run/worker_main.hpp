#pragma once

#include "braid/pg/custom_node.hpp"

namespace braid::write {

// The top node of the plan that workers are sent. Running it joins the write. Its child, if any, is a partial source.
struct WorkerNode {
    static constexpr const char* kName = "BraidWriter";
    using Methods = pg::CustomNode<WorkerNode>;

    CustomScanState scan;
    void* start_memory;  // for pg::worker_start

    // With no segment, the worker only reports that it could start. With `indexes`, it builds those.
    static Plan* make_plan(dsm_segment* segment, List* indexes);

    void begin(EState* estate, int flags);
    TupleTableSlot* next();
    void end();

    [[nodiscard]] size_t shared_size(const ParallelContext* context) const;
    void create_shared(ParallelContext* context, void* memory);
    void reset_shared(void* /*memory*/) { elog(ERROR, "%s cannot be rescanned", kName); }
    void attach_shared(void* memory) { start_memory = memory; }
};

}  // namespace braid::write
