#pragma once

#include "braid/pg/row_reader.hpp"
#include "braid/write/apply/change_applier.hpp"

namespace braid::write {

// UPDATE, DELETE and MERGE. A shard's rows are the source's, and each names a row of the leaf.
class ModifyApplier final : public ChangeApplier {
public:
    // Rows that need a recheck go to `for_stock`, unless the leader keeps the round's rows itself.
    ModifyApplier(const SharedParts& shared, WriterId writer, LeafLocks* locks, ResultRelInfo* root, EState* estate,
                  ChangedLeafRows* for_stock);

private:
    uint32 change_rows(OpenLeaf* leaf, buffer::Segment* batch) override;
    bool change_row(OpenLeaf* leaf, HeapTuple flat_row, const ItemPointerData& target);
    Change after_trouble(OpenLeaf* leaf, const Result& result);

    ChangedLeafRows* for_stock_;
    TupleTableSlot* source_row_;
    AttrNumber place_column_;
    pg::RowReader reader_{nullptr};
};

}  // namespace braid::write
