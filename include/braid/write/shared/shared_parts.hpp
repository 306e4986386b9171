#pragma once

#include "braid/write/plan/admission.hpp"
#include "braid/write/shared/batch_queues.hpp"
#include "braid/write/shared/changed_leaf_rows.hpp"
#include "braid/write/shared/chunk_ring.hpp"
#include "braid/write/shared/gate.hpp"
#include "braid/write/shared/index_backlog.hpp"
#include "braid/write/shared/key_doubts.hpp"
#include "braid/write/shared/leaf_lock_requests.hpp"
#include "braid/write/shared/leaf_state.hpp"
#include "braid/write/shared/line_log.hpp"
#include "braid/write/shared/new_file_end.hpp"

namespace braid::write {

// One process's pointers to the parts of a write's shared memory segment. Whoever sets a process up hands each part to
// the class that uses it. The spans are indexed by leaf, but for the outcomes and counts.
struct SharedParts {
    struct Header {
        WritePlan plan;
        WriteTarget target;
        size_t leaves;
        size_t policy_bytes;
        size_t change_bytes;
        int progress_slot;
        pg_atomic_uint32 index_builds_taken;
    };

    Header* header;
    char* policies;
    char* change;
    std::span<LeafFacts> leaves;
    std::span<LeafExtent> extents;
    std::span<NewFileEnd> file_ends;
    std::span<LeafStatistics> statistics;
    std::span<RowOutcome> outcomes;
    // These three are empty unless the write is an attempt.
    std::span<ChangeOutcome> change_outcomes;
    std::span<ChangeCounts> change_counts;  // of each writer
    std::span<Gate> leaf_gates;             // for a leaf's rule on who may write at once, which spans several lanes
    LeafLockRequests* lock_requests;
    IndexBacklog* index_backlog;
    // Logical decoding reassembles a transaction's TOAST chunks in one table, and empties it after any row of any
    // relation. So from a value's first chunk to its row, no sibling may log a row: a write that may toast passes
    // alone.
    Gate* decoding_gate;
    // For toasting into a table that the leader extends without a lock. The leader passes alone.
    Gate* new_toast_gate;
    // For locking the rows that foreign keys refer to, by their block. Empty unless writers check keys.
    std::span<Gate> parent_gates;
    KeyDoubts::Shared* key_doubts;
    ChunkRing* block_chunks;  // null unless the source is a NumberedScan
    LineLog* line_log;        // null if the write has none
    ChangedLeafRows::Shared* changed_leaf_rows;
    char* buffer_rings;
    BatchQueues* queues;

    // The most rows in a round.
    static size_t round_rows(const WritePlan& plan);
    static size_t size_for(const Admission& admission);
    static SharedParts create(dsm_segment* segment, const Admission& admission);
    static SharedParts in(dsm_segment* segment);
    // The same for a worker, which must also register for the temporary files.
    static SharedParts attach(dsm_segment* segment);

    // Null if the write uses the whole buffer cache. A later round's writer takes over the ring, and the buffers in it.
    [[nodiscard]] BufferAccessStrategy buffer_ring(WriterId writer) const;
};

}  // namespace braid::write
