// A batch is applied in pieces, each in three phases: check its rows, insert them into the heap, and index them. The
// writer is inside the leaf's lane throughout. Only the heap insert runs with the worker's number hidden, and under
// logical WAL only it passes the decoding gate. No user code runs there.

#include "braid/write/apply/append_applier.hpp"

#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/row_checks.hpp"
#include "braid/pg/unsafe/executor_state.hpp"
#include "braid/pg/unsafe/worker_writes.hpp"
#include "braid/write/apply/index_errors.hpp"

namespace braid::write {
namespace {

// Limits on one insert call. Generated columns can make rows far larger than they were in the batch.
constexpr size_t kMostRows = 4096;
constexpr size_t kMostBytes = 320 * 1024;
constexpr size_t kShortRow = 128;

// Most tables have at most NOT NULL constraints, and most rows no NULL.
bool needs_preparing(const OpenLeaf* leaf, HeapTuple row) {
    const TupleConstr* constraints = RelationGetDescr(leaf->table())->constr;
    return leaf->from_target != nullptr || leaf->fires_triggers || leaf->info.ri_WithCheckOptions != NIL ||
           leaf->check_bounds_first || leaf->check_bounds_last ||
           (constraints != nullptr && (constraints->num_check > 0 || constraints->has_generated_stored ||
                                       (constraints->has_not_null && HeapTupleHasNulls(row))));
}

}  // namespace

AppendApplier::AppendApplier(const SharedParts& shared, WriterId writer, LeafLocks* locks, ResultRelInfo* root,
                             EState* estate)
    : estate_(estate),
      target_(shared.header->target),
      leaves_({shared.header->plan, target_, shared.leaves, shared.extents, shared.statistics,
               static_cast<List*>(stringToNode(shared.policies)), shared.buffer_ring(writer), locks, root, estate}),
      sorted_runs_(shared.header->plan, shared.index_backlog, shared.line_log, &leaves_, locks),
      guards_(shared),
      lines_(shared.line_log),
      outcomes_(shared.header->plan.work.after_rows ? shared.outcomes : std::span<RowOutcome>()),
      scratch_(AllocSetContextCreate(CurrentMemoryContext, "braid batch", 32 * 1024, 32 * 1024, 1024 * 1024)),
      target_slot_(MakeSingleTupleTableSlot(RelationGetDescr(root->ri_RelationDesc), &TTSOpsHeapTuple)),
      rows_(static_cast<Row*>(palloc0(kMostRows * sizeof(Row))), kMostRows),
      carriers_(pg::make_array<TupleTableSlot*>(kMostRows)) {
    for (size_t i = 0; i < kMostRows; ++i) {
        rows_[i].carrier.init();
        carriers_[i] = &rows_[i].carrier.slot;
    }
}

bool AppendApplier::open(LaneId lane) {
    if (OpenLeaf* displaced = leaves_.displaced_by(lane)) {
        sorted_runs_.drain(displaced);
    }
    return leaves_.open(lane);
}

// The rows are inserted where they lie, which overwrites their headers.
uint32 AppendApplier::apply(LaneId lane, buffer::Segment* batch) {
    Assert(row_count_ == 0 && IsInParallelMode());
    OpenLeaf* leaf = leaves_[lane];
    uint32 stored = 0;
    pg::with_query_memory(estate_, leaf->memory, [&] {
        pg::in_context(scratch_, [&] {
            buffer::for_each_row(batch, [&](const HeapTupleData& flat_row) {
                Row& next = rows_[row_count_];
                next.tag = buffer::tag_of(flat_row.t_data);
                blame_line(next.tag.line);
                HeapTuple row = &(next.carrier.tuple = flat_row);
                if (needs_preparing(leaf, row) && !prepare_row(leaf, row)) {
                    return;
                }
                ++row_count_;
                bytes_ += row->t_len;
                may_toast_ = may_toast_ || pg::may_be_toasted(row);
                if (row_count_ == kMostRows || bytes_ >= kMostBytes) {
                    stored += flush(leaf);
                }
            });
            if (row_count_ > 0) {
                stored += flush(leaf);
            }
        });
    });
    return stored;
}

void AppendApplier::after_leaving(LaneId lane) { sorted_runs_.work_off(leaves_[lane]); }

void AppendApplier::finish_round() {
    for (OpenLeaf* leaf : leaves_.all()) {
        sorted_runs_.drain(leaf);
    }
    guards_.leave_used_command();
    if (key_checks_ != nullptr) {
        key_checks_->end_round();
    }
}

void AppendApplier::close() {
    ExecDropSingleTupleTableSlot(target_slot_);
    if (key_checks_ != nullptr) {
        key_checks_->close();
    }
    leaves_.close_all();
}

// Replaces `row` when the leaf needs other contents. Returns false if a trigger skips it.
bool AppendApplier::prepare_row(OpenLeaf* leaf, HeapTuple row) {
    CHECK_FOR_INTERRUPTS();
    TupleTableSlot* slot = leaf->slot;
    if (leaf->from_target != nullptr) {
        execute_attr_map_slot(leaf->from_target->attrMap, ExecStoreHeapTuple(row, target_slot_, false), slot);
    } else {
        ExecStoreHeapTuple(row, slot, false);
    }
    // The server looks a trigger's function up on first use, in the current memory context.
    const bool is_kept = !leaf->fires_triggers ||
                         pg::in_context(leaf->memory, [&] { return ExecBRInsertTriggers(estate_, &leaf->info, slot); });
    if (is_kept && leaf->checks_rows) {
        check_row(leaf, slot);
    }
    const TupleConstr* constraints = RelationGetDescr(leaf->table())->constr;
    if (is_kept && (leaf->from_target != nullptr || leaf->fires_triggers ||
                    (constraints != nullptr && constraints->has_generated_stored))) {
        *row = *ExecCopySlotHeapTuple(slot);
    }
    ExecClearTuple(slot);
    ResetPerTupleExprContext(estate_);
    return is_kept;
}

void AppendApplier::check_row(OpenLeaf* leaf, TupleTableSlot* row) {
    if (leaf->check_bounds_first) {
        ExecPartitionCheck(&leaf->info, row, estate_, true);
    }
    pg::complete_and_check_policies(&leaf->info, row, estate_);
    if (RelationGetDescr(leaf->table())->constr != nullptr) {
        ExecConstraints(&leaf->info, row, estate_);
    }
    if (leaf->check_bounds_last) {
        ExecPartitionCheck(&leaf->info, row, estate_, true);
    }
}

// Returns how many of the rows were stored.
uint32 AppendApplier::flush(OpenLeaf* leaf) {
    const std::span<Row> rows = rows_.first(row_count_);
    if (may_toast_) {
        leaves_.prepare_toast(leaf);
        for (Row& row : rows) {
            if (HeapTupleHasExternal(&row.carrier.tuple)) {
                leaves_.open_toast_sources(ExecStoreHeapTuple(&row.carrier.tuple, leaf->slot, false));
            }
        }
    }
    store(leaf, rows);
    if (key_checks_ != nullptr && leaf->info.ri_TrigDesc != nullptr) {
        check_keys(leaf, rows);
    }
    if (may_toast_) {
        OpenLeaves::drop_toast_locks(leaf);
        leaves_.close_toast_sources();
    }

    uint32 stored = 0;
    for (const Row& row : rows) {
        stored += ItemPointerIsValid(&row.outcome.place) ? 1 : 0;
        if (!outcomes_.empty()) {
            Assert(row.tag.place < outcomes_.size());
            outcomes_[row.tag.place] = row.outcome;
        }
    }
    ExecClearTuple(leaf->slot);
    MemoryContextReset(scratch_);
    row_count_ = bytes_ = 0;
    may_toast_ = false;
    return stored;
}

void AppendApplier::store(OpenLeaf* leaf, std::span<Row> rows) {
    guards_.around(leaf->table(), may_toast_, [&] { put_in_heap(leaf, rows); });
    if (leaf->info.ri_NumIndices > 0) {
        index_stored_rows(leaf, rows);
    }
}

void AppendApplier::put_in_heap(OpenLeaf* leaf, std::span<Row> rows) {
    // A row that may be toasted can end up short.
    if (target_.insert_options == 0 && leaf->growth.must_grow_for(may_toast_ ? kShortRow : bytes_ / row_count_)) {
        const std::span<HeapTuple> prepared = prepare_for_heap(leaf, rows);
        leaf->growth.append(prepared);
        note_places(prepared, rows);
        return;
    }
    const std::span<TupleTableSlot*> carriers = carriers_.first(rows.size());
    Assert(carriers.front() == &rows.front().carrier.slot);
    pg::multi_insert(leaf->table(), carriers, target_.command, target_.insert_options, leaves_.buffer_ring());
    for (Row& row : rows) {
        row.outcome = {row.carrier.slot.tts_tid, false};
    }
}

std::span<HeapTuple> AppendApplier::prepare_for_heap(const OpenLeaf* leaf, std::span<Row> rows) {
    const std::span<HeapTuple> prepared = pg::make_array<HeapTuple>(rows.size());
    std::ranges::transform(rows, prepared.begin(), [&](Row& row) {
        blame_line(row.tag.line);
        return pg::prepare_for_heap(leaf->table(), &row.carrier.tuple, target_.command, target_.insert_options);
    });
    return prepared;
}

void AppendApplier::note_places(std::span<const HeapTuple> stored, std::span<Row> rows) {
    for (size_t i = 0; i < rows.size(); ++i) {
        rows[i].outcome = {stored[i]->t_self, false};
    }
}

void AppendApplier::check_keys(OpenLeaf* leaf, std::span<Row> rows) {
    const std::span<HeapTuple> stored = pg::make_array<HeapTuple>(rows.size());
    const std::span<uint64> lines = pg::make_array<uint64>(rows.size());
    for (size_t i = 0; i < rows.size(); ++i) {
        stored[i] = &rows[i].carrier.tuple;
        stored[i]->t_self = rows[i].outcome.place;
        lines[i] = rows[i].tag.line;
    }
    blame_line(0);
    key_checks_->check(leaf, stored, lines);
}

void AppendApplier::index_stored_rows(OpenLeaf* leaf, std::span<Row> rows) {
    const std::span<policy::StoredRow> stored = pg::make_array<policy::StoredRow>(rows.size());
    std::ranges::transform(rows, stored.begin(), [](Row& row) {
        return policy::StoredRow::at(ItemPointerGetBlockNumber(&row.outcome.place),
                                     ItemPointerGetOffsetNumber(&row.outcome.place), row.tag.line);
    });
    // First, so that a sibling which meets one of these rows in an index can look up its line.
    if (lines_ != nullptr) {
        lines_->add(RelationGetRelid(leaf->table()), stored);
    }
    if (leaf->has_row_by_row_indexes) {
        with_index_errors_on_right_line(lines_, leaf->table(), &leaf->slot->tts_tid,
                                        [&] { index_row_by_row(leaf, rows); });
    }
    if (leaf->sorted_count > 0) {
        sorted_runs_.add(leaf, stored);
    }
}

void AppendApplier::index_row_by_row(OpenLeaf* leaf, std::span<Row> rows) {
    pg::in_context(GetPerTupleMemoryContext(estate_), [&] {
        for (Row& row : rows) {
            CHECK_FOR_INTERRUPTS();
            TupleTableSlot* slot = ExecStoreHeapTuple(&row.carrier.tuple, leaf->slot, false);
            slot->tts_tid = row.outcome.place;
            blame_line(row.tag.line);
            row.outcome.needs_recheck = pg::insert_index_entries(&leaf->info, slot, estate_) != NIL;
            ResetPerTupleExprContext(estate_);
        }
    });
}

}  // namespace braid::write
