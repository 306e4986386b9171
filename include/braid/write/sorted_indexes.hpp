#pragma once

#include "braid/write/open_leaves.hpp"

namespace braid::write {

// Adds rows to a leaf's plain B-tree indexes late, in long runs sorted by key. That keeps the pages in cache, and
// restores the order of an ascending key, which several writers would otherwise leave in half-empty pages.
//
// Stored rows wait in the load's backlog, and any writer may index them. A writer that has added rows there drains
// the leaf before it closes it, so none is left when the last writer has gone.
class SortedIndexes {
public:
    SortedIndexes(SharedLoad* load, OpenLeaves* leaves, LeafLocks* locks);

    // For the leader, once it has locked the leaf: picks the indexes that are kept this way.
    static void choose(Relation table, SharedLeaf* leaf);

    void add(OpenLeaf* leaf, std::span<const policy::StoredRow> rows);
    // Indexes a run if the leaf has a full one, or if the backlog is running out of room.
    void work_off(OpenLeaf* leaf);
    void drain(OpenLeaf* leaf);

private:
    // Returns false when the leaf had no rows waiting.
    bool run_job(OpenLeaf* leaf);
    void index_rows(OpenLeaf* leaf, std::span<const policy::StoredRow> rows, std::optional<uint32> job);
    void insert_entries(OpenLeaf* leaf, int position, IndexTuple first, Tuplesortstate* rest,
                        std::span<const policy::StoredRow> rows);
    size_t sort_some(OpenLeaf* leaf, int position, std::span<const policy::StoredRow> rows, Tuplesortstate* sort);
    void wait_for_earlier_jobs(pg_atomic_uint32* jobs_done, uint32 job);

    SharedLoad* load_;
    OpenLeaves* leaves_;
    LeafLocks* locks_;
    std::span<policy::StoredRow> job_rows_;
};

}  // namespace braid::write
