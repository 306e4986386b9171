#include "braid/write/apply/page_applier.hpp"

#include "braid/pg/compat.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/unsafe/table_file.hpp"
#include "braid/pg/unsafe/visibility_map.hpp"
#include "braid/write/pipeline/error_lines.hpp"

namespace braid::write {
namespace {

char* allocate_run() { return reinterpret_cast<char*>(TYPEALIGN(BLCKSZ, palloc((pg::kMostRunPages + 1) * BLCKSZ))); }

}  // namespace

PageApplier::PageApplier(const SharedParts& shared, WriterId writer, LeafLocks* locks, ResultRelInfo* root,
                         EState* estate)
    : AppendApplier(shared, writer, locks, root, estate),
      plan_(shared.header->plan),
      facts_(shared.leaves),
      file_ends_(shared.file_ends),
      new_toast_gate_(shared.new_toast_gate),
      ring_(shared.buffer_ring(writer)),
      run_(allocate_run()) {}

// No other transaction can have read the file, so only the whole table can be in a serializable conflict. The leader
// checks that.
void PageApplier::put_in_heap(OpenLeaf* leaf, std::span<Row> rows) {
    if (!plan_.builds_pages_of(facts_[leaf->lane])) {
        AppendApplier::put_in_heap(leaf, rows);
        return;
    }
    Assert(IsParallelWorker() || pg::has_new_file(leaf->table()) || RelationUsesLocalBuffers(leaf->table()));
    const std::span<HeapTuple> prepared = prepare(leaf, rows);
    const pg::PageFilling filling(leaf->table(), target_.insert_options, prepared.back());
    NewFileEnd* file = &file_ends_[leaf->lane];

    const BlockNumber open_page = file->take_open_page(leaf->table());
    size_t stored = open_page != InvalidBlockNumber ? filling.add_to_page(open_page, prepared, ring_) : 0;
    while (stored < prepared.size()) {
        CHECK_FOR_INTERRUPTS();
        stored += append_run(filling, file, prepared.subspan(stored));
    }
    file->leave_open_page(ItemPointerGetBlockNumber(&prepared.back()->t_self));

    note_places(prepared, rows);
    pgstat_count_heap_insert(leaf->table(), static_cast<PgStat_Counter>(rows.size()));
}

std::span<HeapTuple> PageApplier::prepare(OpenLeaf* leaf, std::span<Row> rows) {
    const bool needs_gate = may_toast_ && facts_[leaf->lane].is_extended_without_lock;
    if (needs_gate) {
        new_toast_gate_->enter(!IsParallelWorker());
    }
    const std::span<HeapTuple> prepared = prepare_for_heap(leaf, rows);
    if (needs_gate) {
        new_toast_gate_->leave(!IsParallelWorker());
    }
    return prepared;
}

size_t PageApplier::append_run(const pg::PageFilling& filling, NewFileEnd* file, std::span<HeapTuple> rows) {
    std::array<std::span<HeapTuple>, pg::kMostRunPages> contents;
    const auto pages = static_cast<BlockNumber>(filling.divide(rows, contents));

    const XLogRecPtr redo = GetRedoRecPtr();
    const BlockNumber first = file->claim(filling.table, pages);
    for (BlockNumber page = 0; page < pages; ++page) {
        filling.make_page(run_ + size_t{page} * BLCKSZ, first + page, contents[page]);
    }
    file->wait_for_blocks_before(first);
    pg::append_to_file(filling.table, first, {run_, size_t{pages} * BLCKSZ}, redo);
    file->note_written(first + pages);
    return contents[pages - 1].end() - rows.begin();
}

void PageApplier::end_round(const SharedParts& shared) {
    for (size_t lane = 0; lane < shared.leaves.size(); ++lane) {
        const NewFileEnd::Range added = shared.file_ends[lane].end_round();
        if (added.first != added.end && (shared.header->target.insert_options & TABLE_INSERT_FROZEN) != 0) {
            Relation table = table_open(shared.leaves[lane].oid, NoLock);
            pg::mark_frozen(table, added.first, added.end);
            table_close(table, NoLock);
        }
    }
}

}  // namespace braid::write
