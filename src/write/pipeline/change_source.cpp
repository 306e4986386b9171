#include "braid/write/pipeline/change_source.hpp"

#include "braid/pg/nodes.hpp"
#include "braid/settings.hpp"
#include "braid/write/pipeline/give_way.hpp"
#include "braid/write/pipeline/producer.hpp"

namespace braid::write {
namespace {

// Neighbouring blocks share a lane, so that a batch finds its pages together.
constexpr BlockNumber kBlocksTogether = 16;

// This follows ExecInitMerge().
List* prepare_inserts(const List* actions, ExprContext* context, TupleTableSlot* result) {
    List* states = NIL;
    for (MergeAction* action : pg::each<MergeAction*>(actions)) {
        MergeActionState* state = makeNode(MergeActionState);
        state->mas_action = action;
        state->mas_whenqual = ExecInitQual(castNode(List, action->qual), nullptr);
        if (action->commandType == CMD_INSERT) {
            state->mas_proj = ExecBuildProjectionInfo(action->targetList, context, result, nullptr, nullptr);
        }
        states = lappend(states, state);
    }
    return states;
}

}  // namespace

TargetRowLanes::TargetRowLanes(const WritePlan& plan, std::span<const LeafFacts> leaves, const ChangeRecipe& recipe)
    : plan_(plan),
      leaves_(leaves),
      table_column_(ExecFindJunkAttributeInTlist(recipe.source_columns, "tableoid")),
      place_column_(ExecFindJunkAttributeInTlist(recipe.source_columns, "ctid")) {}

std::optional<LaneId> TargetRowLanes::lane_of(TupleTableSlot* row) {
    bool is_null = place_column_ == InvalidAttrNumber;
    const Datum place = is_null ? 0 : slot_getattr(row, place_column_, &is_null);
    if (is_null) {
        return std::nullopt;
    }
    Assert(table_column_ != InvalidAttrNumber || leaves_.size() == 1);
    const Oid table = table_column_ != InvalidAttrNumber ? DatumGetObjectId(slot_getattr(row, table_column_, &is_null))
                                                         : leaves_[0].oid;
    if (std::exchange(last_table_, table) != table) {
        last_leaf_ = Router::lane_of(leaves_, table);
    }
    if (last_leaf_ == Router::kNoLane) {
        return Router::kNoLane;
    }
    const BlockNumber block = ItemPointerGetBlockNumber(reinterpret_cast<ItemPointer>(DatumGetPointer(place)));
    return plan_.lane_for(leaves_, last_leaf_, settings::force ? block : block / kBlocksTogether);
}

// This follows ExecMergeNotMatched().
TupleTableSlot* row_to_insert(const List* actions, ExprContext* context, TupleTableSlot* source_row) {
    ResetExprContext(context);
    context->ecxt_innertuple = source_row;
    for (MergeActionState* action : pg::each<MergeActionState*>(actions)) {
        if (ExecQual(action->mas_whenqual, context)) {
            return action->mas_action->commandType == CMD_INSERT ? ExecProject(action->mas_proj) : nullptr;
        }
    }
    return nullptr;
}

void ChangeSource::read_share(Producer* producer) {
    const ChangeRecipe recipe = ChangeRecipe::from_text(shared_.change);
    TargetRowLanes lanes(shared_.header->plan, shared_.leaves, recipe);
    Relation target = table_open(shared_.header->target.table, NoLock);
    TupleTableSlot* new_row = MakeSingleTupleTableSlot(RelationGetDescr(target), &TTSOpsVirtual);
    ExprContext* context = CreateExprContext(plan()->state);
    const List* inserts = prepare_inserts(recipe.only_in_source, context, new_row);

    uint64 rows = 0;
    for (TupleTableSlot* row = next(); !TupIsNull(row); row = next(), ++rows) {
        std::optional<LaneId> lane = lanes.lane_of(row);
        if (lane) {
            producer->writer()->locks().serve();
            row = recipe.matched != NIL || recipe.only_in_target != NIL ? row : nullptr;
        } else if ((row = row_to_insert(inserts, context, row)) != nullptr) {
            lane = producer->route(row);
        }
        if (lane == Router::kNoLane) {
            give_way("a partition was attached meanwhile");
        }
        if (row != nullptr && lane) {
            producer->add(*lane, row, 0);
        }
    }
    shared_.change_counts[producer->writer()->id()].source_rows = rows;
    ExecDropSingleTupleTableSlot(new_row);
    table_close(target, NoLock);
}

}  // namespace braid::write
