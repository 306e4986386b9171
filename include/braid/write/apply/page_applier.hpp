#pragma once

#include "braid/pg/unsafe/heap_pages.hpp"
#include "braid/write/apply/append_applier.hpp"

namespace braid::write {

// For a leaf whose file no other session can reach. It builds whole pages in its own memory and appends them to the
// file, which saves the buffer pool, the extension lock and the free space map. A batch's last page is seldom full. It
// is written all the same, and a later batch fills it up through the buffer pool.
class PageApplier final : public AppendApplier {
public:
    PageApplier(const SharedParts& shared, WriterId writer, LeafLocks* locks, ResultRelInfo* root, EState* estate);

    // For the leader, after each round.
    static void end_round(const SharedParts& shared);

private:
    void put_in_heap(OpenLeaf* leaf, std::span<Row> rows) override;
    std::span<HeapTuple> prepare(OpenLeaf* leaf, std::span<Row> rows);
    // Returns how many of the rows it has stored.
    size_t append_run(const pg::PageFilling& filling, NewFileEnd* file, std::span<HeapTuple> rows);

    const WritePlan& plan_;
    std::span<const LeafFacts> facts_;
    std::span<NewFileEnd> file_ends_;
    Gate* new_toast_gate_;
    BufferAccessStrategy ring_;
    char* run_;
};

}  // namespace braid::write
