#pragma once

#include "braid/write/apply/append_applier.hpp"
#include "braid/write/apply/leaf_actions.hpp"
#include "braid/write/pipeline/router.hpp"

namespace braid::write {

// What the appliers of an attempt share: the steps of ExecUpdate() and ExecDelete() for one row, on top of appending
// new ones. A writer handles only the plain course of events. A row that needs a recheck is left to ModifyTable, and
// anything whose outcome could depend on the order of the rows makes the attempt give way.
//
// A lane here is a shard of a leaf. AppendApplier's functions are given the leaf.
class ChangeApplier : public AppendApplier {
public:
    ChangeApplier(const SharedParts& shared, WriterId writer, LeafLocks* locks, ResultRelInfo* root, EState* estate);

    bool open(LaneId lane) final;
    uint32 apply(LaneId lane, buffer::Segment* batch) final;
    void after_leaving(LaneId lane) final { AppendApplier::after_leaving(leaf_of(lane)); }
    void close() override;

protected:
    // For a batch of a shard. Returns how many of its rows took effect in this leaf.
    virtual uint32 change_rows(OpenLeaf* leaf, buffer::Segment* batch) = 0;

    void store(OpenLeaf* leaf, std::span<Row> rows) override;
    // Gives way if the row takes a key that the statement may free, since stock's order then decides.
    void require_free_keys(const List* probes, TupleTableSlot* row, TupleTableSlot* old_row);

    struct Result {
        Change change = Change::None;
        RowOutcome stored{};
        TM_Result trouble = TM_Ok;  // otherwise nothing was done
        TM_FailureData failure{};
        pg::NewEntries entries = pg::NewEntries::None;
    };
    // Runs the first action that applies to the row in the leaf's `old_row`. `place` is the source row's.
    Result act(OpenLeaf* leaf, TupleTableSlot* source_row, bool is_locked, uint32 place);
    void note(uint32 place, const ChangeOutcome& outcome);
    // For the leaf's sorted runs, which get it at the end of the batch.
    void index_later(OpenLeaf* leaf, const ItemPointerData& row);

    [[nodiscard]] LeafActions* actions_of(const OpenLeaf* leaf) const { return actions_[leaf->lane]; }

    const WritePlan& plan_;
    const ChangeRecipe recipe_;
    ChangeCounts& counts_;
    std::span<RowOutcome> stored_outcomes_;

private:
    struct Moved {
        LaneId leaf;
        HeapTupleHeader row;
    };

    [[nodiscard]] LaneId leaf_of(LaneId lane) const { return lane % static_cast<LaneId>(facts_.size()); }
    template <typename Work>
    uint32 inside_leaf(OpenLeaf* leaf, Work work);
    uint32 append(OpenLeaf* leaf, buffer::Segment* batch);
    [[nodiscard]] bool may_change(const LeafActions* actions) const;
    Result lock(OpenLeaf* leaf, LockTupleMode mode);
    Result update(OpenLeaf* leaf, bool is_locked, uint32 place);
    Result store_new_version(OpenLeaf* leaf, uint32 place);
    Result remove(OpenLeaf* leaf, bool is_locked, bool is_moving);
    Result move(OpenLeaf* leaf, bool is_locked, uint32 place);
    uint32 insert_moved_rows();

    std::span<const LeafFacts> facts_;
    std::span<Gate> leaf_gates_;
    std::span<ChangeOutcome> change_outcomes_;
    ResultRelInfo* root_;
    ExprContext* context_;
    std::span<LeafActions*> actions_;
    MemoryContext batch_memory_;
    std::span<policy::StoredRow> unindexed_;
    size_t unindexed_count_ = 0;
    Router* router_ = nullptr;  // if rows may move
    TupleTableSlot* moving_row_ = nullptr;
    List* moved_ = NIL;
};

// As ExecUpdate() and the others raise it.
[[noreturn]] void raise_concurrent_change(TM_Result trouble);

}  // namespace braid::write
