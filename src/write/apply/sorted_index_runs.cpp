#include "braid/write/apply/sorted_index_runs.hpp"

#include "braid/pg/compat.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/row_reader.hpp"
#include "braid/pg/unsafe/index_internals.hpp"
#include "braid/write/apply/index_errors.hpp"

namespace braid::write {
namespace {

using policy::Backlog;
using policy::StoredRow;

// What the sort spends on an entry besides its key.
constexpr size_t kEntryOverhead = 64;
// Longer runs gain little, and the last one of a load runs alone.
constexpr size_t kMostJobRows = 32 * 1024;

// A guess, from whether the lowest key belongs to one of the first rows.
bool keys_ascend(IndexTuple lowest, std::span<const StoredRow> rows) {
    return ItemPointerGetBlockNumber(&lowest->t_tid) <= rows[rows.size() / 8].block;
}

// The sort keeps only an entry's place. Its line is looked up if there is an error, just before that is described.
struct LineLookup {
    std::span<const StoredRow> rows;
    ItemPointerData place;  // of the entry that is going in, if valid

    static void blame(void* argument) {
        const auto* lookup = static_cast<const LineLookup*>(argument);
        for (const StoredRow& row : lookup->rows) {
            if (row.block == ItemPointerGetBlockNumberNoCheck(&lookup->place) &&
                row.offset == ItemPointerGetOffsetNumberNoCheck(&lookup->place)) {
                blame_line(row.line());
            }
        }
    }
};

}  // namespace

SortedIndexRuns::SortedIndexRuns(const WritePlan& plan, IndexBacklog* backlog, LineLog* lines, OpenLeaves* leaves,
                                 LeafLocks* locks)
    : sort_bytes_(plan.memory.sort_bytes), backlog_(backlog), lines_(lines), leaves_(leaves), locks_(locks) {
    if (plan.uses_sorted_runs()) {
        const size_t rows = std::clamp(sort_bytes_ / kEntryOverhead, Backlog::kChunkRows, kMostJobRows);
        job_rows_ = {static_cast<StoredRow*>(palloc(rows * sizeof(StoredRow))), rows};
    }
}

void SortedIndexRuns::add(OpenLeaf* leaf, std::span<const StoredRow> rows) {
    Assert(leaf->sorted_count > 0 && !job_rows_.empty());
    if (!backlog_->with_rows([&](Backlog& backlog) { return backlog.add(leaf->lane, rows); })) {
        index_rows(leaf, rows, std::nullopt);
    }
}

void SortedIndexRuns::work_off(OpenLeaf* leaf) {
    if (leaf->sorted_count == 0) {
        return;
    }
    OpenLeaf* chosen = backlog_->with_rows([&](Backlog& backlog) -> OpenLeaf* {
        if (backlog.rows_of(leaf->lane) >= job_rows_.size()) {
            return leaf;
        }
        if (!backlog.nearly_full()) {
            return nullptr;
        }
        return std::ranges::max(leaves_->all(), {}, [&](const OpenLeaf* open) { return backlog.rows_of(open->lane); });
    });
    if (chosen != nullptr) {
        run_job(chosen);
    }
}

// Only what is there now: other writers may go on adding for as long as the load lasts.
void SortedIndexRuns::drain(OpenLeaf* leaf) {
    if (leaf->sorted_count == 0) {
        return;
    }
    const size_t waiting = backlog_->with_rows([&](Backlog& backlog) { return backlog.rows_of(leaf->lane); });
    const size_t full_job = job_rows_.size() - job_rows_.size() % Backlog::kChunkRows;
    for (size_t done = 0; done < waiting && run_job(leaf);) {
        done += full_job;
    }
}

bool SortedIndexRuns::run_job(OpenLeaf* leaf) {
    const Backlog::Job job = backlog_->with_rows([&](Backlog& backlog) { return backlog.take(leaf->lane, job_rows_); });
    if (job.rows > 0) {
        index_rows(leaf, job_rows_.first(job.rows), job.number);
    }
    return job.rows > 0;
}

void SortedIndexRuns::index_rows(OpenLeaf* leaf, std::span<const StoredRow> all_rows, std::optional<uint32> job) {
    for (size_t sorted = 0; sorted < leaf->sorted_count; ++sorted) {
        const int position = leaf->sorted_positions[sorted];
        for (std::span<const StoredRow> rows = all_rows; !rows.empty();) {
            // sort_some() keeps to the memory share, so the sort never has to spill.
            Tuplesortstate* sort =
                tuplesort_begin_index_btree(leaf->table(), leaf->info.ri_IndexRelationDescs[position], false, false,
                                            MaxAllocSize / 1024, nullptr, TUPLESORT_NONE);
            const size_t count = sort_some(leaf, position, rows, sort);
            IndexTuple entry = tuplesort_getindextuple(sort, true);
            // Ascending keys fill pages only at the right edge of the index, so their runs go in one after the other.
            if (job && keys_ascend(entry, rows.first(count))) {
                backlog_->wait_for_jobs_before(leaf->lane, sorted, *job);
            }
            insert_entries(leaf, sorted, entry, sort, rows.first(count));
            tuplesort_end(sort);
            rows = rows.subspan(count);
        }
        if (job) {
            backlog_->finish_job(leaf->lane, sorted);
        }
    }
    blame_line(0);
}

void SortedIndexRuns::insert_entries(OpenLeaf* leaf, size_t sorted, IndexTuple first, Tuplesortstate* rest,
                                     std::span<const StoredRow> rows) {
    MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "braid index entry", ALLOCSET_DEFAULT_SIZES);
    LineLookup lookup{rows, {}};
    with_index_errors_on_right_line(lines_, leaf->table(), &lookup.place, [&] {
        ErrorContextCallback callback{error_context_stack, LineLookup::blame, &lookup};
        error_context_stack = &callback;
        for (IndexTuple entry = first; entry != nullptr; entry = tuplesort_getindextuple(rest, true)) {
            CHECK_FOR_INTERRUPTS();
            locks_->serve();
            lookup.place = entry->t_tid;
            pg::in_context(scratch, [&] {
                pg::insert_btree_entry(leaf->table(), leaf->info.ri_IndexRelationDescs[leaf->sorted_positions[sorted]],
                                       entry, leaf->sorted_key_is_unchanged[sorted]);
            });
            ItemPointerSetInvalid(&lookup.place);
            MemoryContextReset(scratch);
        }
        error_context_stack = callback.previous;
    });
    MemoryContextDelete(scratch);
}

// Returns how many of the rows fitted.
size_t SortedIndexRuns::sort_some(OpenLeaf* leaf, int position, std::span<const StoredRow> rows, Tuplesortstate* sort) {
    Relation index = leaf->info.ri_IndexRelationDescs[position];
    TupleDesc keys = RelationGetDescr(index);
    pg::RowReader reader(leaves_->buffer_ring());
    std::array<Datum, INDEX_MAX_KEYS> values;
    std::array<bool, INDEX_MAX_KEYS> nulls;
    size_t count = 0;
    for (size_t bytes = 0; count < rows.size() && bytes < sort_bytes_; ++count) {
        blame_line(rows[count].line());
        HeapTuple row = reader.read(leaf->table(), rows[count].block, rows[count].offset);
        ExecStoreHeapTuple(row, leaf->slot, false);
        for (int key = 0; key < keys->natts; ++key) {
            values[key] = slot_getattr(leaf->slot, index->rd_index->indkey.values[key], &nulls[key]);
            if (!nulls[key] && pg::is_varlena_column(keys, key)) {
                bytes += std::min<size_t>(toast_datum_size(values[key]), BLCKSZ);
            }
        }
        bytes += kEntryOverhead;
        tuplesort_putindextuplevalues(sort, index, &row->t_self, values.data(), nulls.data());
    }
    ExecClearTuple(leaf->slot);
    reader.release();
    tuplesort_performsort(sort);
    return count;
}

}  // namespace braid::write
