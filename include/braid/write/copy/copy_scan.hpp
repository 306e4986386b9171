#pragma once

#include "braid/pg/custom_node.hpp"
#include "braid/write/copy/row_parser.hpp"

namespace braid::write {

// What a worker needs to set up a parser like the leader's.
struct ScanPlan {
    Oid target;
    List* columns;
    List* options;
    List* filter;
    int ring_bytes;  // 0 when the leader parses all of the input
    bool may_probe;  // see ConstraintProbe
    AttrNumber numbered_column;

    [[nodiscard]] List* to_private() const;
    static ScanPlan from_private(const List* fields);
};

// The source of a COPY's BraidInsert. With a ring it is a partial plan, of which each writer parses some chunks.
struct CopyScan {
    static constexpr const char* kName = "BraidCopyScan";
    using Methods = pg::CustomNode<CopyScan>;

    CustomScanState scan;
    ScanPlan plan;
    RowParser* rows;  // in the leader, whoever runs the plan sets this
    Relation target;  // in a worker
    RowCounts totals;

    static Plan* make_plan(Relation table, const ScanPlan& details);

    void begin(EState* estate, int flags);
    TupleTableSlot* next() const { return rows->parse_next(); }
    void shut_down();
    void end() const;

    [[nodiscard]] size_t shared_size(const ParallelContext* /*context*/) const { return plan.ring_bytes; }
    void create_shared(ParallelContext* context, void* memory) const;
    void reset_shared(void* /*memory*/) { elog(ERROR, "the input of COPY cannot be read again"); }
    void attach_shared(void* memory) const { rows->use_ring(static_cast<ChunkRing*>(memory)); }
};

}  // namespace braid::write
