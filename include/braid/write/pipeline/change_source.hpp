#pragma once

#include "braid/write/pipeline/row_source.hpp"
#include "braid/write/plan/change_recipe.hpp"
#include "braid/write/shared/shared_parts.hpp"

namespace braid::write {

// Finds the lane for a source row of an UPDATE, DELETE or MERGE. It goes by the block of the target's row, so that only
// one writer at a time ever has that row in hand.
class TargetRowLanes {
public:
    TargetRowLanes(const WritePlan& plan, std::span<const LeafFacts> leaves, const ChangeRecipe& recipe);

    // Nothing if the source's row has no row in the target. Router::kNoLane if the leaf is not one for writers.
    std::optional<LaneId> lane_of(TupleTableSlot* row);

private:
    const WritePlan& plan_;
    std::span<const LeafFacts> leaves_;
    AttrNumber table_column_;
    AttrNumber place_column_;
    Oid last_table_ = InvalidOid;
    LaneId last_leaf_ = 0;
};

// The row that MERGE inserts for a source row without a match, if any. `actions` are MergeActionStates.
TupleTableSlot* row_to_insert(const List* actions, ExprContext* context, TupleTableSlot* source_row);

// The partial source of an UPDATE, DELETE or MERGE.
class ChangeSource final : public RowSource {
public:
    ChangeSource(PlanState* plan, Bitmapset* init_params, const SharedParts& shared)
        : RowSource(plan, init_params), shared_(shared) {}

    void read_share(Producer* producer) override;

private:
    SharedParts shared_;
};

}  // namespace braid::write
