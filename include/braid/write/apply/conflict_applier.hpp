#pragma once

#include "braid/write/apply/change_applier.hpp"

namespace braid::write {

// ON CONFLICT. All rows with one key are in one shard, in the order of the source, so a writer never meets a sibling's
// unconfirmed row.
//
// Where one plain B-tree decides, a batch looks its keys up together, inserts its new rows together, and adds its
// entries to that index at the end. If another session takes one of the keys meanwhile, that is a violation, and the
// attempt gives way. Any other row takes the server's speculative steps.
class ConflictApplier final : public ChangeApplier {
public:
    using ChangeApplier::ChangeApplier;

private:
    uint32 change_rows(OpenLeaf* leaf, buffer::Segment* batch) override {
        return AppendApplier::apply(leaf->lane, batch);
    }
    void store(OpenLeaf* leaf, std::span<Row> rows) override;

    // Returns the rows that it has left, in their order.
    std::span<Row> store_together(OpenLeaf* leaf, int arbiter, std::span<Row> rows);
    void store_alone(OpenLeaf* leaf, Row* row);

    // These return nothing if another session has got in between, and the row must be tried again.
    std::optional<RowOutcome> try_to_insert(OpenLeaf* leaf, TupleTableSlot* row, TupleTableSlot* carrier);
    std::optional<Result> try_to_resolve(OpenLeaf* leaf, Row* row, ItemPointerData conflicting);
};

}  // namespace braid::write
