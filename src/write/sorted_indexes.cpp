#include "braid/write/sorted_indexes.hpp"

#include "braid/pg/catalog.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/nodes.hpp"
#include "braid/pg/row_reader.hpp"
#include "braid/write/index_errors.hpp"
#include "braid/write/numbered_input.hpp"

namespace braid::write {
namespace {

using policy::Backlog;
using policy::StoredRow;

// What the sort spends on an entry besides its key.
constexpr size_t kEntryOverhead = 64;
// Longer runs gain little, and the last one of a load runs alone.
constexpr size_t kMostJobRows = 32 * 1024;

bool is_plain_btree(HeapTuple row, Form_pg_index index) {
    const bool is_btree =
        pg::access_method_of(index->indexrelid) == BTREE_AM_OID && !ReindexIsProcessingIndex(index->indexrelid);
    // A valid index stays ready for inserts for as long as the leader has its table locked.
    return is_btree && index->indisvalid && index->indisready && index->indimmediate && !index->indisexclusion &&
           heap_attisnull(row, Anum_pg_index_indexprs, nullptr) && heap_attisnull(row, Anum_pg_index_indpred, nullptr);
}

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

// For a B-tree, index_insert() only forms the entry, which the sort has done, and then makes this call.
void insert_entry(const OpenLeaf* leaf, int position, IndexTuple entry) {
    Relation index = leaf->info.ri_IndexRelationDescs[position];
    _bt_doinsert(index, entry, index->rd_index->indisunique ? UNIQUE_CHECK_YES : UNIQUE_CHECK_NO, false, leaf->table());
}

}  // namespace

SortedIndexes::SortedIndexes(SharedLoad* load, OpenLeaves* leaves, LeafLocks* locks)
    : load_(load), leaves_(leaves), locks_(locks) {
    if (load->spec.backlog_bytes > 0) {
        const size_t rows = std::clamp(load->spec.sort_bytes / kEntryOverhead, Backlog::kChunkRows, kMostJobRows);
        job_rows_ = {static_cast<StoredRow*>(palloc(rows * sizeof(StoredRow))), rows};
    }
}

void SortedIndexes::choose(Relation table, SharedLeaf* leaf) {
    size_t chosen = 0;
    for (const Oid index : pg::each<Oid>(RelationGetIndexList(table))) {
        pg::with_cached_row<Form_pg_index>(INDEXRELID, index, [&](HeapTuple row, Form_pg_index form) {
            if (chosen < kMostSortedIndexes && is_plain_btree(row, form) &&
                std::ranges::count(leaf->late_indexes, index) == 0) {
                leaf->sorted_indexes[chosen++] = index;
            }
        });
    }
}

void SortedIndexes::add(OpenLeaf* leaf, std::span<const StoredRow> rows) {
    if (!load_->with_backlog([&](Backlog& backlog) { return backlog.add(leaf->lane, rows); })) {
        index_rows(leaf, rows, std::nullopt);
    }
}

void SortedIndexes::work_off(OpenLeaf* leaf) {
    if (leaf->sorted_count == 0) {
        return;
    }
    OpenLeaf* chosen = load_->with_backlog([&](Backlog& backlog) -> OpenLeaf* {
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
void SortedIndexes::drain(OpenLeaf* leaf) {
    if (leaf->sorted_count == 0) {
        return;
    }
    const size_t waiting = load_->with_backlog([&](Backlog& backlog) { return backlog.rows_of(leaf->lane); });
    const size_t full_job = job_rows_.size() - job_rows_.size() % Backlog::kChunkRows;
    for (size_t done = 0; done < waiting && run_job(leaf);) {
        done += full_job;
    }
}

bool SortedIndexes::run_job(OpenLeaf* leaf) {
    const Backlog::Job job = load_->with_backlog([&](Backlog& backlog) { return backlog.take(leaf->lane, job_rows_); });
    if (job.rows > 0) {
        index_rows(leaf, job_rows_.first(job.rows), job.number);
    }
    return job.rows > 0;
}

void SortedIndexes::index_rows(OpenLeaf* leaf, std::span<const StoredRow> all_rows, std::optional<uint32> job) {
    for (size_t sorted = 0; sorted < leaf->sorted_count; ++sorted) {
        const int position = leaf->sorted_positions[sorted];
        pg_atomic_uint32* jobs_done = &load_->leaves()[leaf->lane].jobs_done[sorted];
        for (std::span<const StoredRow> rows = all_rows; !rows.empty();) {
            // sort_some() keeps to the memory share, so the sort never has to spill.
            Tuplesortstate* sort =
                tuplesort_begin_index_btree(leaf->table(), leaf->info.ri_IndexRelationDescs[position], false, false,
                                            MaxAllocSize / 1024, nullptr, TUPLESORT_NONE);
            const size_t count = sort_some(leaf, position, rows, sort);
            IndexTuple entry = tuplesort_getindextuple(sort, true);
            if (job && keys_ascend(entry, rows.first(count))) {
                wait_for_earlier_jobs(jobs_done, *job);
            }
            insert_entries(leaf, position, entry, sort, rows.first(count));
            tuplesort_end(sort);
            rows = rows.subspan(count);
        }
        if (job) {
            pg_atomic_fetch_add_u32(jobs_done, 1);
            ConditionVariableBroadcast(&load_->index_job_done);
        }
    }
    blame_line(0);
}

void SortedIndexes::insert_entries(OpenLeaf* leaf, int position, IndexTuple first, Tuplesortstate* rest,
                                   std::span<const StoredRow> rows) {
    MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "braid index entry", ALLOCSET_DEFAULT_SIZES);
    LineLookup lookup{rows, {}};
    with_index_errors_on_right_line(load_, leaf->table(), &lookup.place, [&] {
        ErrorContextCallback callback{error_context_stack, LineLookup::blame, &lookup};
        error_context_stack = &callback;
        for (IndexTuple entry = first; entry != nullptr; entry = tuplesort_getindextuple(rest, true)) {
            CHECK_FOR_INTERRUPTS();
            locks_->serve();
            lookup.place = entry->t_tid;
            pg::in_context(scratch, [&] { insert_entry(leaf, position, entry); });
            ItemPointerSetInvalid(&lookup.place);
            MemoryContextReset(scratch);
        }
        error_context_stack = callback.previous;
    });
    MemoryContextDelete(scratch);
}

// Returns how many of the rows fitted.
size_t SortedIndexes::sort_some(OpenLeaf* leaf, int position, std::span<const StoredRow> rows, Tuplesortstate* sort) {
    Relation index = leaf->info.ri_IndexRelationDescs[position];
    TupleDesc keys = RelationGetDescr(index);
    pg::RowReader reader(leaves_->buffer_ring());
    std::array<Datum, INDEX_MAX_KEYS> values;
    std::array<bool, INDEX_MAX_KEYS> nulls;
    size_t count = 0;
    for (size_t bytes = 0; count < rows.size() && bytes < load_->spec.sort_bytes; ++count) {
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

// Ascending keys fill pages only at the right edge of the index, so their runs go in one after the other. A job waits
// only for jobs that were taken before it, and so the oldest never waits.
void SortedIndexes::wait_for_earlier_jobs(pg_atomic_uint32* jobs_done, uint32 job) {
    while (pg_atomic_read_u32(jobs_done) < job) {
        ConditionVariableSleep(&load_->index_job_done, PG_WAIT_EXTENSION);
    }
    ConditionVariableCancelSleep();
}

}  // namespace braid::write
