// This follows ginHeapTupleBulkInsert() and the end of ginInsertCleanup().
#include "braid/pg/unsafe/gin_entries.hpp"

#include "braid/pg/memory.hpp"

namespace braid::pg {

GinFiller::GinFiller(Relation table, Relation index, size_t memory_bytes)
    : memory_bytes_(memory_bytes),
      estate_(CreateExecutorState()),
      info_(BuildIndexInfo(index)),
      predicate_(ExecPrepareQual(info_->ii_Predicate, estate_)),
      slot_(MakeSingleTupleTableSlot(RelationGetDescr(table), &TTSOpsHeapTuple)),
      memory_(AllocSetContextCreate(CurrentMemoryContext, "braid GIN keys", ALLOCSET_DEFAULT_SIZES)),
      state_(make<GinState>()) {
    Assert(index->rd_rel->relam == GIN_AM_OID);
    initGinState(state_, index);
    begin_gathering();
}

void GinFiller::begin_gathering() {
    MemoryContextReset(memory_);
    gathered_.ginstate = state_;
    in_context(memory_, [&] { ginInitBA(&gathered_); });
    is_storing_ = false;
}

void GinFiller::add(HeapTuple row) {
    Assert(!is_storing_);
    ExprContext* context = GetPerTupleExprContext(estate_);
    ResetExprContext(context);
    context->ecxt_scantuple = ExecStoreHeapTuple(row, slot_, false);
    if (!ExecQual(predicate_, context)) {
        return;
    }
    std::array<Datum, INDEX_MAX_KEYS> values;
    std::array<bool, INDEX_MAX_KEYS> nulls;
    FormIndexDatum(info_, slot_, estate_, values.data(), nulls.data());
    for (int column = 1; column <= info_->ii_NumIndexKeyAttrs; ++column) {
        int32 count = 0;
        GinNullCategory* categories = nullptr;
        Datum* keys = in_context(context->ecxt_per_tuple_memory, [&] {
            return ginExtractEntries(state_, column, values[column - 1], nulls[column - 1], &count, &categories);
        });
        in_context(memory_, [&] { ginInsertBAEntries(&gathered_, &row->t_self, column, keys, categories, count); });
    }
}

bool GinFiller::store_next_key() {
    if (!std::exchange(is_storing_, true)) {
        ginBeginBAScan(&gathered_);
    }
    OffsetNumber column = InvalidOffsetNumber;
    Datum key = 0;
    GinNullCategory category = GIN_CAT_NORM_KEY;
    uint32 count = 0;
    ItemPointerData* rows = ginGetBAEntry(&gathered_, &column, &key, &category, &count);
    if (rows == nullptr) {
        begin_gathering();
        return false;
    }
    ResetPerTupleExprContext(estate_);
    in_context(GetPerTupleMemoryContext(estate_),
               [&] { ginEntryInsert(state_, column, key, category, rows, count, nullptr); });
    return true;
}

void GinFiller::close() {
    Assert(!is_storing_);
    ExecDropSingleTupleTableSlot(slot_);
    FreeExecutorState(estate_);
    MemoryContextDelete(memory_);
}

}  // namespace braid::pg
