#pragma once

#include "braid/exchange/exchange_node.hpp"

namespace braid::exchange {

struct Meeting;

// Runs a stock plan once for each bucket of the exchanges at its foot: one under an aggregate or a window, two under a
// hash join or a set operation. It alone claims buckets, so both sides always get the same one.
//
// A participant first spreads its share of the inputs, and waits for the others who are doing so. It returns no row
// before it has left that barrier, so a Gather's full queue can never hold anyone up there.
//
// Estimates are often wrong, so the participants may agree to bypass the first exchange:
//
//   - under a join whose inner side proves small. Each then joins its share of the outer side to all of that;
//   - under a partial aggregate whose first rows repeat their keys. Each then aggregates its share as it comes;
//   - likewise under a whole aggregate, if the loop has a second plan, which aggregates before its own exchange.
struct BucketLoop {
    CustomScanState scan;
    std::array<ExchangeNode*, 2> inputs;
    size_t input_count;
    List* nodes_to_restart;
    List* nodes_above_bypass;  // in the second plan, below its exchange
    bool may_split_buckets;

    Meeting* meeting;  // null until it is shared, or the first row is asked for
    bool is_shared;
    MemoryContext run_memory;
    PieceStore* store;
    int participant;
    std::span<policy::BucketJob> jobs;
    bool has_begun;
    bool is_in_job;
    bool is_bypassed;
    bool has_only_job;  // of its own, still to run
    ExchangeReport report;

    void begin(EState* estate, int flags);
    TupleTableSlot* next();
    void rescan();
    void shut_down();
    void end();

    [[nodiscard]] size_t shared_size(const ParallelContext* context) const;
    void create_shared(ParallelContext* context, void* memory);
    void reset_shared(void* memory);
    void attach_shared(void* memory);

    [[nodiscard]] PlanState* second_plan() const { return innerPlanState(this); }
    [[nodiscard]] PlanState* body() const {
        return is_bypassed && second_plan() != nullptr ? second_plan() : outerPlanState(this);
    }
    [[nodiscard]] std::span<ExchangeNode* const> exchanges() const { return std::span(inputs).first(input_count); }

    void find_exchanges(PlanState* node);
    void spread(ExchangeNode* exchange);
    void spread_inputs();
    void spread_inner_side_first();
    bool votes_for_bypass();
    void prepare_only_job();
    void restart(const List* nodes) const;
    void schedule();
    bool start_next_job();
    void open_store();
    void close_store();
    void fill_report();
};

struct BucketsNode : BucketLoop {
    static constexpr const char* kName = "BraidBuckets";
    using Methods = pg::CustomNode<BucketsNode>;
};

struct HashJoinNode : BucketLoop {
    static constexpr const char* kName = "BraidHashJoin";
    using Methods = pg::CustomNode<HashJoinNode>;

    void explain(ExplainState* output) const { explain_report(report, inputs[0]->buckets(), output); }
};

}  // namespace braid::exchange
