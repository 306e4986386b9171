#include "braid/write/apply/sorted_index_runs.hpp"

#include "braid/pg/compat.hpp"
#include "braid/pg/memory.hpp"
#include "braid/pg/row_reader.hpp"
#include "braid/pg/unsafe/btree_pages.hpp"
#include "braid/pg/unsafe/gin_entries.hpp"
#include "braid/write/apply/index_errors.hpp"

namespace braid::write {
namespace {

using policy::Backlog;
using policy::StoredRow;

// What a run spends on an entry besides the tuple itself.
constexpr size_t kEntryOverhead = sizeof(pg::IndexEntry) + 24;
constexpr size_t kUsualEntryBytes = kEntryOverhead + 24;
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
        const size_t rows = std::clamp(sort_bytes_ / kUsualEntryBytes, Backlog::kChunkRows, kMostJobRows);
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

void SortedIndexRuns::index_rows(OpenLeaf* leaf, std::span<const StoredRow> rows, std::optional<uint32> job) {
    for (size_t sorted = 0; sorted < leaf->sorted_count; ++sorted) {
        if (Relation index = leaf->info.ri_IndexRelationDescs[leaf->sorted_positions[sorted]];
            index->rd_rel->relam == GIN_AM_OID) {
            add_to_gin(leaf->table(), index, rows);
        } else {
            add_to_btree(leaf, sorted, rows, job);
        }
        if (job) {
            backlog_->finish_job(leaf->lane, sorted);
        }
    }
    blame_line(0);
}

void SortedIndexRuns::add_to_gin(Relation table, Relation index, std::span<const StoredRow> rows) {
    MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "braid GIN run", ALLOCSET_DEFAULT_SIZES);
    pg::in_context(memory, [&] {
        auto* filler = pg::make<pg::GinFiller>(table, index, sort_bytes_);
        pg::RowReader reader(leaves_->buffer_ring());
        while (!rows.empty()) {
            do {
                CHECK_FOR_INTERRUPTS();
                blame_line(rows.front().line());
                filler->add(reader.read(table, rows.front().block, rows.front().offset));
            } while (!(rows = rows.subspan(1)).empty() && !filler->is_full());
            reader.release();
            blame_line(0);
            while (filler->store_next_key()) {
                CHECK_FOR_INTERRUPTS();
                locks_->serve();
            }
        }
        filler->close();
    });
    MemoryContextDelete(memory);
}

void SortedIndexRuns::add_to_btree(OpenLeaf* leaf, size_t sorted, std::span<const StoredRow> rows,
                                   std::optional<uint32> job) {
    Relation index = leaf->info.ri_IndexRelationDescs[leaf->sorted_positions[sorted]];
    MemoryContext memory = GenerationContextCreate(CurrentMemoryContext, "braid sorted run", 0, 8 * 1024, 256 * 1024);
    while (!rows.empty()) {
        const size_t count = pg::in_context(memory, [&] {
            const std::span<pg::IndexEntry> entries = form_entries(leaf, index, rows);
            pg::sort_index_entries(index, entries);
            // Ascending keys fill pages only at the right edge of the index, so their runs go in one after the other.
            if (job && keys_ascend(entries.front().tuple, rows.first(entries.size()))) {
                backlog_->wait_for_jobs_before(leaf->lane, sorted, *job);
            }
            insert_entries(leaf, sorted, entries, rows.first(entries.size()));
            return entries.size();
        });
        MemoryContextReset(memory);
        rows = rows.subspan(count);
    }
    MemoryContextDelete(memory);
}

void SortedIndexRuns::insert_entries(OpenLeaf* leaf, size_t sorted, std::span<const pg::IndexEntry> entries,
                                     std::span<const StoredRow> rows) {
    pg::BtreeFiller filler(leaf->table(), leaf->info.ri_IndexRelationDescs[leaf->sorted_positions[sorted]],
                           leaf->sorted_keys[sorted], entries.front().tuple);
    LineLookup lookup{rows, {}};
    with_index_errors_on_right_line(lines_, leaf->table(), &lookup.place, [&] {
        ErrorContextCallback callback{error_context_stack, LineLookup::blame, &lookup};
        error_context_stack = &callback;
        while (!entries.empty()) {
            CHECK_FOR_INTERRUPTS();
            locks_->serve();
            lookup.place = entries.front().tuple->t_tid;
            entries = entries.subspan(filler.add_some(entries));
            ItemPointerSetInvalid(&lookup.place);
        }
        error_context_stack = callback.previous;
    });
    filler.close();
}

// For as many of the rows as the memory share allows.
std::span<pg::IndexEntry> SortedIndexRuns::form_entries(OpenLeaf* leaf, Relation index,
                                                        std::span<const StoredRow> rows) {
    const std::span<pg::IndexEntry> entries = pg::make_array<pg::IndexEntry>(rows.size());
    pg::RowReader reader(leaves_->buffer_ring());
    size_t count = 0;
    for (size_t bytes = 0; count < rows.size() && bytes < sort_bytes_; ++count) {
        blame_line(rows[count].line());
        HeapTuple row = reader.read(leaf->table(), rows[count].block, rows[count].offset);
        IndexTuple entry = entries[count].tuple = pg::form_index_entry(leaf->table(), index, row, row->t_self);
        bytes += kEntryOverhead + IndexTupleSize(entry);
    }
    reader.release();
    return entries.first(count);
}

}  // namespace braid::write
