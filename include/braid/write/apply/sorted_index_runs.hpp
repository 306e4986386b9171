#pragma once

#include "braid/pg/index_entries.hpp"
#include "braid/write/apply/open_leaves.hpp"
#include "braid/write/shared/index_backlog.hpp"
#include "braid/write/shared/line_log.hpp"

namespace braid::write {

// Adds rows to a leaf's plain B-trees and GIN indexes late, in long runs sorted by key. That keeps the pages in cache,
// and restores the order of an ascending key, which several writers would otherwise leave in half-empty pages.
//
// Stored rows wait in the shared backlog, and any writer may take a run of them as a job. It does that outside the
// leaf's lane, since those trees allow any number of writers. A writer that has added rows there drains
// the leaf before it closes it, so none is left when the last writer has gone.
class SortedIndexRuns {
public:
    // `lines` may be null.
    SortedIndexRuns(const WritePlan& plan, IndexBacklog* backlog, LineLog* lines, OpenLeaves* leaves, LeafLocks* locks);

    void add(OpenLeaf* leaf, std::span<const policy::StoredRow> rows);
    // Indexes a run if the leaf has a full one, or if the backlog is running out of room.
    void work_off(OpenLeaf* leaf);
    void drain(OpenLeaf* leaf);

private:
    // Returns false when the leaf had no rows waiting.
    bool run_job(OpenLeaf* leaf);
    void index_rows(OpenLeaf* leaf, std::span<const policy::StoredRow> rows, std::optional<uint32> job);
    void add_to_gin(Relation table, Relation index, std::span<const policy::StoredRow> rows);
    void add_to_btree(OpenLeaf* leaf, size_t sorted, std::span<const policy::StoredRow> rows,
                      std::optional<uint32> job);
    void insert_entries(OpenLeaf* leaf, size_t sorted, std::span<const pg::IndexEntry> entries,
                        std::span<const policy::StoredRow> rows);
    std::span<pg::IndexEntry> form_entries(OpenLeaf* leaf, Relation index, std::span<const policy::StoredRow> rows);

    size_t sort_bytes_;
    IndexBacklog* backlog_;
    LineLog* lines_;
    OpenLeaves* leaves_;
    LeafLocks* locks_;
    std::span<policy::StoredRow> job_rows_;
};

}  // namespace braid::write
