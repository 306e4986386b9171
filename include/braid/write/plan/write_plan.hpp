#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <span>

#include "braid/write/plan/leaf_facts.hpp"

namespace braid::write {

enum class SourceKind : uint8_t {
    Stock,     // the very plan that stock would run, so its rows can simply be passed on to ModifyTable
    Gathered,  // runs in the leader, with parallel parts of its own
    Partial,   // runs in every writer
};

enum class ApplierKind : uint8_t {
    Append,
    Pages,      // for the leaves with a private file, and Append for any others
    Modify,     // UPDATE, DELETE and MERGE
    Conflicts,  // ON CONFLICT
};

enum class WhyOneWriter : uint8_t { HasMore, Settings, TemporaryTable, SharedMemory };

enum class WorkerStart : uint8_t {
    WhenBehind,  // in waves, as the leader falls behind
    AtOnce,
    Together,  // at once, and nobody begins before all have joined, so that each can be given lanes
};

// What admission has found out about a statement and its target.
struct WriteFacts {
    SourceKind source;
    bool is_copy;
    bool known_large;
    ApplierKind applier = ApplierKind::Append;  // that the command needs
    RowEvents events;
    bool runs_interpreted_code;
    bool keeps_order_on_disk;
    bool is_serializable;
    bool numbers_rows;        // the leader draws one column of a partial source from its sequence
    bool needs_stock_source;  // the planner could put code into workers that must stay in the leader
    bool source_has_gather;
    size_t source_hash_bytes;  // the shared memory that its hash joins are expected to take
    int source_tables;
    LeaderWork work;
    std::span<const LeafFacts> leaves;

    [[nodiscard]] bool any_leaf(bool LeafFacts::*has) const { return std::ranges::any_of(leaves, has); }
};

// What the session's settings and the server allow at this moment.
struct Resources {
    int writers;
    int gather_workers;
    policy::Routing routing;
    bool leader_participates;
    bool forced;
    size_t write_mem;
    size_t shared_allowance;
    size_t buffer_cache_bytes;
    int64_t lock_table_size;
};

constexpr size_t kQueuePageBytes = 4096;
// With less shared memory than this, the queues would hold too few batches to be of use.
constexpr size_t kLeastSharedAllowance = 384 * 1024;

// The stock plan keeps its hash tables in private memory, and takes one lock on each table where a parallel one takes
// one in each process.
bool parallel_source_fits(const WriteFacts& facts, const Resources& resources);

struct WritePlan;

// docs/internals/memory.md gives these as shares of braid.write_mem. A part that the write does not need has 0 bytes.
struct MemoryShares {
    size_t queue_bytes;
    size_t backlog_bytes;   // rows that wait for a sorted run
    size_t round_bytes;     // for each of the leader's lists of a round's rows
    size_t kept_bytes;      // the rows of a round that is an attempt
    size_t line_log_bytes;  // the line of COPY that each row came from
    size_t chunk_bytes;     // COPY's input on its way to the parsers
    size_t number_bytes;    // a table's blocks on their way to the scans, with the numbers for their rows
    size_t headroom;        // shared memory that must be free besides, for starting workers and for the source
    size_t bytes_per_producer;
    size_t sort_bytes;  // for each writer
    size_t key_bytes;   // for each writer, the foreign keys that it has checked
    size_t ring_bytes;  // of the buffer cache, for each writer; 0 to use the whole cache
    uint32_t batch_weight;
    uint32_t largest_buffered_row;

    static MemoryShares of(const WritePlan& plan, const WriteFacts& facts, const Resources& resources);
};

// How one statement will run. It is decided once, and the rest of the write path only reads it.
struct WritePlan {
    SourceKind source;
    bool source_has_gather;
    ApplierKind applier;
    RowEvents events;
    LeaderWork work;
    bool writers_check_keys;  // all foreign keys, and the leader only their doubts
    // A leaf has one lane for new rows. In an attempt it also has this many with one writer at a time, among which its
    // existing rows or its keys are divided.
    int shards;
    // Whether a process that has toasted must move on to an unused command id at once (see command_counter.hpp).
    bool keeps_command_unused;
    int writers;
    WhyOneWriter why_one_writer;
    WorkerStart worker_start;
    policy::Routing routing;
    policy::LeaderRole leader_role;
    bool leader_reads;              // its share of a partial source, even if there are workers
    policy::Access loosest_access;  // of any lane
    bool builds_reload_indexes;
    MemoryShares memory;

    // Nothing if the write needs its rows from the stock source, and the facts name another.
    static std::optional<WritePlan> decide(const WriteFacts& facts, const Resources& resources);

    // Where another session can hold the same rows, each round runs in a subtransaction and can give way to stock.
    [[nodiscard]] bool is_attempt() const { return shards > 0; }
    [[nodiscard]] size_t lanes_for(size_t leaves) const { return leaves * (shards + 1); }
    // Shard 0 is for new rows. A leaf that takes one writer at a time has no use for more than one other.
    [[nodiscard]] policy::LaneId lane_for(std::span<const LeafFacts> leaves, policy::LaneId leaf, uint32_t key) const {
        const uint32_t shard = leaves[leaf].access == policy::Access::OneWriter ? 0 : key % shards;
        return static_cast<policy::LaneId>((shard + 1) * leaves.size() + leaf);
    }

    [[nodiscard]] policy::Access access_to(const LeafFacts& leaf) const;
    [[nodiscard]] bool builds_pages_of(const LeafFacts& leaf) const {
        return applier == ApplierKind::Pages && leaf.has_private_file;
    }
    [[nodiscard]] bool uses_sorted_runs() const { return memory.backlog_bytes > 0; }

    // One line, for the server's log.
    using Description = std::array<char, 160>;
    [[nodiscard]] Description describe() const;
};

static_assert(std::is_trivially_copyable_v<WritePlan>);

}  // namespace braid::write
