#pragma once

#include "braid/write/apply/change_applier.hpp"

namespace braid::write {

// ON CONFLICT, a row at a time. All rows with one key are in one shard, in the order of the source, so a writer never
// meets a sibling's unconfirmed row.
class ConflictApplier final : public ChangeApplier {
public:
    using ChangeApplier::ChangeApplier;

private:
    uint32 change_rows(OpenLeaf* leaf, buffer::Segment* batch) override {
        return AppendApplier::apply(leaf->lane, batch);
    }
    void store(OpenLeaf* leaf, std::span<Row> rows) override;

    // These return nothing if another session has got in between, and the row must be tried again.
    std::optional<RowOutcome> try_to_insert(OpenLeaf* leaf, TupleTableSlot* row, TupleTableSlot* carrier);
    std::optional<RowOutcome> try_to_resolve(OpenLeaf* leaf, TupleTableSlot* row, ItemPointerData conflicting,
                                             uint32 place);
};

}  // namespace braid::write
