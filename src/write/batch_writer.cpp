#include "braid/write/batch_writer.hpp"

#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/worker_insert.hpp"
#include "braid/write/conflicts.hpp"
#include "braid/write/index_errors.hpp"
#include "braid/write/numbered_input.hpp"

namespace braid::write {
namespace {

// Limits on one insert call. Generated columns can make rows far larger than they were in the batch.
constexpr size_t kMostRows = 1024;
constexpr size_t kMostBytes = 256 * 1024;

// Most tables have at most NOT NULL constraints, and most rows no NULL.
bool needs_checking(const OpenLeaf* leaf, HeapTuple row) {
    const TupleConstr* constraints = RelationGetDescr(leaf->table())->constr;
    return leaf->from_target != nullptr || leaf->check_bounds_first || leaf->check_bounds_last ||
           (constraints != nullptr && (constraints->num_check > 0 || constraints->has_generated_stored ||
                                       (constraints->has_not_null && HeapTupleHasNulls(row))));
}

}  // namespace

const TupleTableSlotOps BatchWriter::kCarrierOps = [] {
    TupleTableSlotOps ops{};
    ops.materialize = [](TupleTableSlot* /*slot*/) {};
    ops.get_heap_tuple = [](TupleTableSlot* slot) { return &reinterpret_cast<Carrier*>(slot)->tuple; };
    return ops;
}();

BatchWriter::BatchWriter(SharedLoad* load, OpenLeaves* leaves, SortedIndexes* sorted_indexes, ResultRelInfo* target,
                         EState* estate)
    : load_(load),
      leaves_(leaves),
      sorted_indexes_(sorted_indexes),
      estate_(estate),
      scratch_(AllocSetContextCreate(CurrentMemoryContext, "braid batch", 32 * 1024, 32 * 1024, 1024 * 1024)),
      target_slot_(MakeSingleTupleTableSlot(RelationGetDescr(target->ri_RelationDesc), &TTSOpsHeapTuple)),
      carriers_(static_cast<Carrier*>(palloc0(kMostRows * sizeof(Carrier))), kMostRows),
      carrier_slots_(pg::make_array<TupleTableSlot*>(kMostRows)) {
    for (size_t i = 0; i < kMostRows; ++i) {
        carrier_slots_[i] = &carriers_[i].slot;
        carrier_slots_[i]->type = T_TupleTableSlot;
        const_cast<const TupleTableSlotOps*&>(carrier_slots_[i]->tts_ops) = &kCarrierOps;
    }
}

uint32 BatchWriter::write(OpenLeaf* leaf, buffer::Segment* batch) {
    stored_ = 0;
    in_leaf_memory(leaf, estate_, [&] {
        pg::in_context(scratch_, [&] {
            buffer::for_each_row(batch, [&](const HeapTupleData& flat_row) {
                carriers_[rows_].tag = buffer::tag_of(flat_row.t_data);
                blame_line(carriers_[rows_].tag.line);
                HeapTuple row = &(carriers_[rows_++].tuple = flat_row);
                if (needs_checking(leaf, row)) {
                    check_row(leaf, row);
                }
                bytes_ += row->t_len;
                may_toast_ = may_toast_ || row->t_len > TOAST_TUPLE_THRESHOLD || HeapTupleHasExternal(row);
                if (rows_ == kMostRows || bytes_ >= kMostBytes) {
                    flush(leaf);
                }
            });
            if (rows_ > 0) {
                flush(leaf);
            }
        });
    });
    return stored_;
}

// Replaces `row` when the leaf needs other contents.
void BatchWriter::check_row(OpenLeaf* leaf, HeapTuple row) {
    CHECK_FOR_INTERRUPTS();
    const TupleConstr* constraints = RelationGetDescr(leaf->table())->constr;
    const bool generates = constraints != nullptr && constraints->has_generated_stored;
    TupleTableSlot* slot = leaf->slot;
    if (leaf->from_target != nullptr) {
        execute_attr_map_slot(leaf->from_target->attrMap, ExecStoreHeapTuple(row, target_slot_, false), slot);
    } else {
        ExecStoreHeapTuple(row, slot, false);
    }
    slot->tts_tableOid = RelationGetRelid(leaf->table());

    if (leaf->check_bounds_first) {
        ExecPartitionCheck(&leaf->info, slot, estate_, true);
    }
    if (generates) {
        ExecComputeStoredGenerated(&leaf->info, estate_, slot, CMD_INSERT);
    }
    if (constraints != nullptr) {
        ExecConstraints(&leaf->info, slot, estate_);
    }
    if (leaf->check_bounds_last) {
        ExecPartitionCheck(&leaf->info, slot, estate_, true);
    }
    if (generates || leaf->from_target != nullptr) {
        *row = *ExecCopySlotHeapTuple(slot);
    }
    ResetPerTupleExprContext(estate_);
}

void BatchWriter::flush(OpenLeaf* leaf) {
    List* toast_sources = NIL;
    if (may_toast_) {
        leaves_->prepare_toast(leaf);
        toast_sources = open_toast_sources(leaf);
    }
    if (load_->spec.skips_conflicts && leaf->info.ri_NumIndices > 0) {
        insert_one_by_one(leaf);
    } else {
        insert_into_heap(leaf);
        index_stored_rows(leaf);
    }
    if (may_toast_) {
        OpenLeaves::drop_toast_locks(leaf);
    }
    for (const OpenToast* source : pg::each<const OpenToast*>(toast_sources)) {
        source->close(AccessShareLock);
    }
    for (const Carrier& carrier : carriers_.first(load_->spec.work.after_rows ? rows_ : 0)) {
        load_->outcomes()[carrier.tag.place] = carrier.outcome;
    }
    ExecClearTuple(leaf->slot);
    MemoryContextReset(scratch_);
    rows_ = 0;
    bytes_ = 0;
    may_toast_ = false;
}

void BatchWriter::insert_into_heap(OpenLeaf* leaf) {
    leaf->growth.before_insert(may_toast_ ? 0 : bytes_);

    // This goes by wal_level and not by the slots that exist, since one can be created at any time.
    const bool decodable = RelationIsLogicallyLogged(leaf->table());
    if (decodable) {
        load_->wal_gate.enter(may_toast_);
    }
    pg::multi_insert(leaf->table(), carrier_slots_.first(rows_), load_->spec.command, load_->spec.insert_options,
                     leaves_->buffer_ring());
    if (decodable) {
        load_->wal_gate.leave(may_toast_);
    }

    leaf->growth.after_insert(carrier_slots_.first(rows_));
    for (Carrier& carrier : carriers_.first(rows_)) {
        carrier.outcome = {carrier.slot.tts_tid, false};
    }
    stored_ += rows_;
}

void BatchWriter::insert_one_by_one(OpenLeaf* leaf) {
    pg::in_context(GetPerTupleMemoryContext(estate_), [&] {
        for (Carrier& carrier : carriers_.first(rows_)) {
            TupleTableSlot* row = ExecStoreHeapTuple(&carrier.tuple, leaf->slot, false);
            carrier.outcome = insert_unless_conflicting(leaf, row, &carrier.slot, estate_);
            stored_ += ItemPointerIsValid(&carrier.outcome.place) ? 1 : 0;
            ResetPerTupleExprContext(estate_);
        }
    });
}

// The insert reads out-of-line values from the source's TOAST tables, and nothing may be first opened under the mask.
List* BatchWriter::open_toast_sources(OpenLeaf* leaf) {
    List* oids = NIL;
    for (Carrier& carrier : carriers_.first(rows_)) {
        if (HeapTupleHasExternal(&carrier.tuple)) {
            TupleTableSlot* slot = ExecStoreHeapTuple(&carrier.tuple, leaf->slot, false);
            slot_getallattrs(slot);
            buffer::for_each_external_value(
                slot->tts_tupleDescriptor, slot->tts_values, slot->tts_isnull, [&](int /*column*/, varlena* pointer) {
                    if (VARATT_IS_EXTERNAL_ONDISK(pointer)) {
                        oids = list_append_unique_oid(oids, buffer::toast_table_of(pointer));
                    }
                });
        }
    }
    List* sources = NIL;
    for (const Oid oid : pg::each<Oid>(oids)) {
        auto* source = pg::make<OpenToast>();
        source->open(oid, AccessShareLock);
        sources = lappend(sources, source);
    }
    return sources;
}

void BatchWriter::index_stored_rows(OpenLeaf* leaf) {
    if (leaf->info.ri_NumIndices == 0) {
        return;
    }
    const std::span<policy::StoredRow> stored = pg::make_array<policy::StoredRow>(rows_);
    std::ranges::transform(carriers_.first(rows_), stored.begin(), [](Carrier& carrier) {
        return policy::StoredRow::at(ItemPointerGetBlockNumber(&carrier.slot.tts_tid),
                                     ItemPointerGetOffsetNumber(&carrier.slot.tts_tid), carrier.tag.line);
    });
    // First, so that a sibling which meets one of these rows in an index can look up its line.
    if (LineLog* lines = load_->line_log()) {
        lines->add(RelationGetRelid(leaf->table()), stored, &load_->files);
    }
    if (std::cmp_greater(leaf->info.ri_NumIndices, leaf->sorted_count + leaf->late_count)) {
        with_index_errors_on_right_line(load_, leaf->table(), &leaf->slot->tts_tid, [&] { insert_into_indexes(leaf); });
    }
    if (leaf->sorted_count > 0) {
        sorted_indexes_->add(leaf, stored);
    }
}

void BatchWriter::insert_into_indexes(OpenLeaf* leaf) {
    pg::in_context(GetPerTupleMemoryContext(estate_), [&] {
        for (Carrier& carrier : carriers_.first(rows_)) {
            CHECK_FOR_INTERRUPTS();
            TupleTableSlot* slot = ExecStoreHeapTuple(&carrier.tuple, leaf->slot, false);
            slot->tts_tid = carrier.slot.tts_tid;
            blame_line(carrier.tag.line);
            carrier.outcome.needs_recheck = pg::insert_index_entries(&leaf->info, slot, estate_) != NIL;
            ResetPerTupleExprContext(estate_);
        }
    });
}

void BatchWriter::close() { ExecDropSingleTupleTableSlot(target_slot_); }

}  // namespace braid::write
